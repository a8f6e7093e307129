"""What comes from a planning system and goes back to it: `dicom list`, `dicom export`, `contours` and `dose`."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.commands import kinds, shared
from gaussiandir.commands.declaration import Command, Note, Option, Summary, Verdict, both_roles, library
from gaussiandir.errors import InputError
from gaussiandir.io.result_members import DICOM

_FIGURES = ("volume_cc", "mean", "D98", "D95", "D50", "D2", "D2cc", "D0.03cc", "max")
_SERIES = both_roles(
    "{}", kinds.IMAGE, "", "The {} DICOM series: for a REG file, if it has moved, or if a copy was registered."
)
_TO = Option(
    "to", kinds.TEXT, "Carry to", "The scan to carry to, if the headers cannot tell.", choices=("fixed", "moving")
)
_ONLY = Option("only", kinds.TEXT, "", "Take just the structure of this name.", "NAME", repeatable=True)
_OUT = shared.OUT.but(label="Output folder", help="The folder for the files.", metavar="FOLDER")


def _listed(found: dict[str, list[dict[str, Any]]], given: Mapping[str, Any]) -> Summary:
    scans, top = found["series"], Path(given["folder"])
    if not (scans or found["related"]):
        raise InputError(f"{top} holds no DICOM images. Give the folder that they were exported to.")
    if given.get("json"):
        yield json.dumps({"format_version": 1, **found}, indent=2)
        return

    def shown(path: str) -> str:
        """From the folder as it was typed, so that it can be typed in turn."""
        start = top.parent if top.is_file() else top
        return str(start / Path(path).relative_to(start.absolute()))

    rows = [("#", "Type", "Date", "Voxels", "Spacing (mm)", "Description")]
    for series in scans:
        size = "×".join(map(str, series["size"] or [])) or f"{series['slices']} slices"
        spacing = "×".join(f"{step:.3g}" for step in series["spacing"] or []) or "unusable"
        rows.append((str(series["number"]), series["modality"], series["date"], size, spacing, series["description"]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    indent = " " * (widths[0] + 2)
    yield heading if scans else f"{top} holds no scan."
    for line, series in zip(lines, scans, strict=True):
        yield line
        yield f"{indent}in {shown(series['folder'])}"
        if series["gaps"]:
            yield f"{indent}from {series['slices']} slices that are " + "{:.3g} to {:.3g} mm apart".format(
                *series["gaps"]
            )
        yield from (indent + each for each in related_lines(found["related"], series["number"], shown))
    if strays := list(related_lines(found["related"], None, shown)):
        yield "\nOf no scan in this folder:"
        yield from (indent + each for each in strays)
    yield from (f"\nSeries {series['number']}: {series['problem']}" for series in scans if series["problem"])


def related_lines(
    related: Sequence[Mapping[str, Any]], number: int | None, shown: Callable[[str], str] = str
) -> Iterator[str]:
    """In words, the files of `list_dicom` that belong to the scan of this number, or for None to no scan."""
    for each in related:
        scans = {scan["number"]: scan for scan in each["scans"]} or {None: {"named": True, "role": None}}
        if scan := scans.get(number):
            notes = {
                repr(each["description"]): each["description"],
                f"with this scan as {scan['role']}": scan["role"],
                "by frame of reference only": not scan["named"],
                "cut off or damaged": each["problem"],
            }
            yield ", ".join([f"{each['modality']} {shown(each['path'])}", *filter(notes.get, notes)])


DICOM_LIST = Command(
    "dicom list",
    "List the scans in a folder of DICOM files, and what belongs to each. FOLDER#NUMBER then names a scan.",
    lambda folder, json=False: gaussiandir.list_dicom(folder),
    _listed,
    inputs=(Option("folder", kinds.FOLDER, "", "It is searched at any depth.", "FOLDER", positional=True),),
    outputs=(Option("json", kinds.SWITCH, "", "Print JSON, with each series' UID."),),
    shows_progress=False,
)


def _export(result: Path, out: Path | None = None, **options: Any) -> list[str | Verdict]:
    if result.is_file() and not out:
        raise InputError(f"{result} is a file. Give a result's folder, or name a folder for the files with `out`.")
    scans = {"fixed": options.get("fixed"), "moving": options.get("moving") or options.get("warp")}
    loaded, folder = gaussiandir.load(result, **(scans if result.is_file() else {})), out or result / DICOM
    gaussiandir.export_dicom(loaded, folder, **options)
    return [f"Wrote {folder}.", Verdict(loaded.status, loaded.warnings)]


DICOM_EXPORT = Command(
    "dicom export",
    "Write a result as a DICOM registration object, with the warped series.",
    _export,
    lambda lines, _: iter(lines),
    inputs=(
        shared.RESULT,
        *_SERIES,
        Option(
            "warp", kinds.IMAGE, "PET to warp", "A series taken with the moving scan, to warp in its place.", "SERIES"
        ),
    ),
    outputs=(_OUT.but(required=False, help="The folder for the files (default DIR/dicom)."), shared.OVERWRITE),
    shows_progress=False,
    refuses_failed=True,
)


def _carried(summary: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    for row in summary["structures"]:
        counts = {"point": len(row["points"]), "open contour": len(row["open_contours"])}
        outcomes = [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
        if row["volume_before_cc"] is not None:
            outcomes.insert(0, f"{row['volume_before_cc']:.2f} cc before, {row['volume_after_cc']:.2f} cc after")
        yield f"{row['name']} ", ", ".join(outcomes) or "empty"
    yield f"Wrote {given['out']}, carried to the {summary['to']} scan."
    if summary["overlapping"]:
        yield "Some structures overlap. labels.nrrd shows the smaller one there; the other files keep each whole."
    yield Verdict(summary["status"], summary["warnings"])


CONTOURS = Command(
    "contours",
    "Carry an RTSTRUCT to the other scan, as an RTSTRUCT and as labels.",
    library("carry_contours"),
    _carried,
    inputs=(
        shared.RESULT,
        Option(
            "structures", kinds.FILE, "RTSTRUCT", "The structures, drawn on either scan.", "RTSTRUCT", positional=True
        ),
        _TO,
        _ONLY,
        *_SERIES,
    ),
    outputs=(_OUT, shared.OVERWRITE),
    refuses_failed=True,
)


def _dose(result: Path, doses: list[Path], also: Sequence[Sequence[Path]] = (), **options: Any) -> dict[str, Any]:
    results = [result] * len(doses) + [other for other, _ in also]
    return gaussiandir.accumulate_dose(results, doses + [dose for _, dose in also], **options)


def _summed(summary: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    for number, dose in enumerate(summary["doses"], 1):
        facts = [f"{dose['weight']:g} x {dose['path']}", "carried" if dose["carried"] else "added"]
        if dose["course"] != number:
            facts.append(f"counted with dose {dose['course']}")
        elif count := dose["fractions"]:
            facts.append(
                f"{dose['weight'] * count:g} of its " * (dose["weight"] < 1) + f"{count} fraction{'s' * (count > 1)}"
            )
        yield f"Dose {number}: {', '.join(facts)}"
    yield from conversion_lines(summary)
    if rows := summary["histograms"]:
        yield from _metrics_table(rows)
    yield from map(Note, summary["range_notes"])
    yield f"Wrote {given['out']}, on the {summary['to']} scan, with at most {summary['max']:.4g} {dose_unit(summary)}."
    yield Verdict(summary["status"], summary["warnings"])


def dose_unit(summary: Mapping[str, Any]) -> str:
    """Such as "Gy" or "Gy EQD2"."""
    return f"{summary['unit']} {summary['quantity']}".removesuffix(" physical")


def conversion_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary["alpha_beta"]:
        own = "".join(f"{ratio:g} Gy in {name}, " for name, ratio in summary["alpha_beta_of"].items())
        ratios = f"{own}{summary['alpha_beta']:g} Gy{' elsewhere' * bool(own)}"
        yield f"All doses are {summary['quantity']}, with alpha/beta {ratios}."


def _metrics_table(rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Each range is on two lines below its figures."""
    names = [*_FIGURES, *(name for name in rows[0] if name[0] == "V" and name.endswith(("_cc", "_percent")))]
    headings = [name.removeprefix("volume_").replace("_percent", " %").replace("_", " ") for name in names]
    width, widths = max(_columns(row["structure"]) for row in rows) + 2, [max(len(each), 8) for each in headings]

    def line(name: str, stage: str, cells: Sequence[Any]) -> str:
        texts = ("-" if cell is None else cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells)
        return f"{name}{' ' * (width - _columns(name))}{stage:<10} " + " ".join(map(str.rjust, texts, widths))

    yield line("", "", headings)
    for row in rows:
        yield line(row["structure"], f"{row['dose'] or ''} {row['stage']}".strip(), [row[name] for name in names])
        if (unknown := row["error_unknown_percent"]) is not None:
            yield line("", "  low", [row.get(f"{name}_low", "") for name in names])
            remark = f"  error unknown in {unknown:.0f}%" * (unknown >= 0.5)
            yield line("", "  high", [row.get(f"{name}_high", "") for name in names]) + remark


def _columns(text: str) -> int:
    """A terminal gives an ideograph two columns, and an accent none."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))


DOSE = Command(
    "dose",
    "Carry RTDOSE files to one scan and sum them, with dose-volume histograms before and after.",
    _dose,
    _summed,
    inputs=(
        shared.RESULT,
        Option(
            "doses", kinds.FILE, "RTDOSE", "The dose to carry; all of one scan.", "RTDOSE", positional=True, count="+"
        ),
        Option(
            "also",
            kinds.FILE,
            "",
            "A dose of a further scan, after that scan's registration to the same target.",
            "DIR RTDOSE",
            count=2,
            repeatable=True,
        ),
        Option(
            "add", kinds.FILE, "Dose to add", "A dose that is on the target scan already.", "RTDOSE", repeatable=True
        ),
        Option(
            "weights", kinds.NUMBER, "Weights", "A factor for each dose: those to carry, then those to add.", count="+"
        ),
        Option(
            "fractions",
            kinds.NUMBER,
            "Fractions",
            "For EQD2 or BED, the number of fractions that each course's dose holds, in the order of the weights.",
            "N",
            count="+",
        ),
        Option(
            "alpha_beta",
            kinds.TEXT,
            "Alpha/beta",
            "Convert each course to EQD2 before summing, with this alpha/beta in Gy. NAME=X gives a structure its own.",
            "X",
            count="+",
        ),
        Option("bed", kinds.SWITCH, "BED in place of EQD2", "Convert to BED, in place of EQD2."),
        Option("structures", kinds.FILE, "RTSTRUCT", "Structures of either scan, for the histograms.", "RTSTRUCT"),
        Option("vx", kinds.NUMBER, "Vx at", "Report each structure's volume that gets at least so many Gy.", count="+"),
        Option(
            "ranges",
            kinds.SWITCH,
            "Ranges from the error map",
            "Give each figure the range that the registration's estimated error implies.",
            default=True,
            own_flag="--no-ranges",
            flag_help="Save time: give the figures without the ranges that the estimated error implies.",
        ),
        _TO.but(keyword="structures_on", label="Drawn on", help="The structures' scan, if the headers cannot tell."),
        Option("grid", kinds.FILE, "", "An RTDOSE or an image whose voxels the sum takes."),
        _TO,
        _ONLY,
        *_SERIES,
    ),
    outputs=(_OUT, shared.IDENTIFIERS, shared.OVERWRITE),
    refuses_failed=True,
)
