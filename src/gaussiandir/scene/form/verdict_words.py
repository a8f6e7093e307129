"""A report in a clinician's words: what was chosen, where to look, and the figures that bear on using the result."""

import re
from collections.abc import Iterable

from gaussiandir.results.report import Report
from gaussiandir.results.summary import Row, match_rows, steering_rows

_SCANS = re.compile(r"fixed (?P<fixed>.+), moving (?P<moving>.+); .+, (?P<whose>one patient|two subjects)")
_WHOSE = {"one patient": "in one patient", "two subjects": "between two subjects"}
_WHERE = {
    "lungs": "the diaphragm, the chest wall and any tumour",
    "heart": "the walls of the heart",
    "retina": "the vessels near the rim",
    "linear": "the structures that matter to you, since this result cannot follow a change of shape",
    "other": "the edges of the structures that matter to you",
}
# Where the verdict begins to doubt a deformable result of ordinary scans.
USUAL_MATCH = {"same": 0.55, "different": 0.45, "across contrasts": 0.25}
_ACROSS_CONTRASTS = "mi", "local-mi", "mind"
_JUDGED_OTHERWISE = "cone-beam", "PET", "mask", "pictures"
_TOWARDS = ("right", "left"), ("anterior", "posterior"), ("inferior", "superior")  # down and up the LPS axes
_TURNS = "pitch", "roll", "yaw"  # of a couch: about the left-right, the head-foot and the front-back axis


def what_was_chosen(report: Report) -> str:
    """Such as "Deformable registration of CT to CT in one patient: a chest, with lungs that slide." """
    asked = report.settings.get("transform", "deformable")
    words = f"{asked.capitalize()} registration"
    if scans := _SCANS.fullmatch(report.choices.get("scans", "")):
        fixed, moving = (scans[role].replace("MR or another kind", "MR (or similar)") for role in ("fixed", "moving"))
        words += f" of {moving} to {fixed} {_WHOSE[scans['whose']]}"
    elif report.choices.get("scans", "").startswith("two pictures"):
        words += " of two pictures"
    elif report.matches is not None:
        words += " of two photographs, by their vessels"
    elif report.entries.get("method") == "dense":
        words += " in tiles"
    if (anatomy := report.choices.get("anatomy")) and not report.is_linear:
        words += f": {anatomy}"
    return f"{words}." + " The images showed no deformation." * (report.is_linear and asked == "deformable")


def where_to_look(report: Report) -> str:
    subject = "retina" if report.matches is not None else "linear" if report.is_linear else report.similarity["part"]
    return f"Before you use it, look at {_WHERE.get(subject, _WHERE['other'])}."


def plain_rows(report: Report) -> list[Row]:
    rows = [("Left out", words)] if (words := report.choices.get("left_out")) else []
    rows += [*steering_rows(report), *match_rows(report), ("Match", _match(report))]
    if report.is_linear and report.unit == "mm" and len(report.linear["rotation"]) == 3:
        rows += _couch_rows(report)
    rows.append(("Largest motion", f"{report.largest_motion:.{_digits(report.largest_motion)}} {report.unit}"))
    return rows + [_volume_change(report)] * (not report.is_linear)


def _digits(length: float) -> str:
    return "1f" if length >= 1 else "2g"


def _match(report: Report) -> str:
    similarity, scans = report.similarity, report.choices.get("scans")
    where = f" in the {similarity['part']}" * (similarity["part"] != "image")
    words = f"{similarity['after']:.2f}{where}, from {similarity['before']:.2f} before\n1 is perfect"
    if not scans or report.is_linear or any(kind in scans for kind in _JUDGED_OTHERWISE):
        return f"{words}, and 0 is chance"
    is_across = report.settings["similarity"] in _ACROSS_CONTRASTS
    subjects = "different" if "two subjects" in scans else "same"
    return f"{words}; usually over {USUAL_MATCH['across contrasts' if is_across else subjects]}"


def _volume_change(report: Report) -> Row:
    jacobian, is_flat = report.jacobian, report.unit == "px" or not report.scan("fixed").grid.free_axes.all()
    folded = jacobian["folded_percent"]
    folding = f"{folded:.2g}% folded" if folded else "no folding"
    words = f"×{jacobian['min']:.2f} to ×{jacobian['max']:.2f}, {folding}\n×1 is no change"
    return ("Area change", words) if is_flat else ("Volume change", f"{words}; mostly ×0.4 to ×2.5")


def _couch_rows(report: Report) -> Iterable[Row]:
    """The angles' signs are left to the details, since couches differ in them."""
    shifts = (
        f"{abs(length):.1f} mm {towards[length > 0]}"
        for length, towards in zip(report.linear["shift"], _TOWARDS, strict=True)
    )
    x, y, z = report.linear["rotation"]
    turns = (f"{abs(angle):.1f}° {name}" for angle, name in zip((x, z, y), _TURNS, strict=True))
    return [("Offset", ", ".join(shifts) + "\nof the moving scan from the fixed one"), ("Turn", ", ".join(turns))]
