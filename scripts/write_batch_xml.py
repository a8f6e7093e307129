"""Write BatchModules/GaussianDIRCLI.xml again, after a setting, a preset or the version has changed."""

from pathlib import Path

from gaussiandir.cli.batch_xml import module_description

if __name__ == "__main__":
    target = Path(__file__).resolve().parents[1] / "BatchModules" / "GaussianDIRCLI.xml"
    target.write_text(module_description(), encoding="utf-8", newline="\n")
    print(f"Wrote {target}")
