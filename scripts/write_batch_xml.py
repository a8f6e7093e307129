"""Write the XML files in BatchModules again, after a setting, a preset or the version has changed."""

from pathlib import Path

from gaussiandir.cli.batch_xml import INTERFACES, module_description

if __name__ == "__main__":
    for module in INTERFACES:
        target = Path(__file__).resolve().parents[1] / "BatchModules" / f"{module.name}.xml"
        target.write_text(module_description(module), encoding="utf-8", newline="\n")
        print(f"Wrote {target}")
