"""Reports and scores as a few named lines, for any front end to show."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaussiandir.results.report import Report

Row = tuple[str, str]


def decimals_for(size: float) -> int:
    """For lengths of about this size. Two would show a microscope's millimetres as 0.00.

    >>> [decimals_for(size) for size in (0, 0.004, 0.05, 0.15, 30)]
    [2, 4, 3, 2, 2]
    """
    return 1 - math.floor(math.log10(size)) if 1e-5 < size < 0.1 else 2


def jacobian_row(jacobian: Mapping[str, float]) -> Row:
    folded = jacobian["folded_percent"]
    folding = f"{folded:.2g}% of the voxels folded" if folded else "no folding"
    return "Jacobian", f"{jacobian['min']:.2f} to {jacobian['max']:.2f}, {folding}"


def intensity_rows(intensity: Mapping[str, Mapping[str, float]]) -> list[Row]:
    return [
        (name, ", ".join(f"{scores[key]:.3f} {stage}" for stage, scores in intensity.items()) + unit)
        for name, key, unit in (("Correlation", "correlation", ""), ("Mutual info", "mutual_information", " (nats)"))
        if intensity
    ]


def match_rows(report: "Report") -> list[Row]:
    if report.matches is None:
        return []
    return [
        ("Matches", f"{report.matches} points, and the photographs overlap by {report.overlap:.0%}"),
        ("Vessels", "{agreeing} of {patches} patches line up".format_map(report.vessel_check)),
    ]


def choice_rows(report: "Report") -> list[Row]:
    return [(name.replace("_", " ").capitalize(), words) for name, words in report.choices.items()]


def steering_rows(report: "Report") -> list[Row]:
    """Where a linear fit was confined to, and how well each guiding structure was met."""
    rows = [("Focus", _focus_words(report.focus, report.unit))] if report.focus else []
    names = report.scan("fixed").guiding_structures
    rows += [("Guided by", f"{', '.join(names)}, which can no longer score the result")] if names else []
    for each in report.structure_guidance:
        met = "not met: the two drawings have no place in common"
        if each["distance"] is not None:
            met = "Dice {dice:.2f}, from {dice_unguided:.2f} unguided; surfaces {distance:.2g} ".format_map(each)
            met += f"{report.unit} apart" + ", as far as both are drawn" * each["is_cut"]
        rows.append((f"  {each['name']}", met))
    return rows


def _focus_words(focus: Mapping[str, Any], unit: str) -> str:
    places = []
    if names := focus.get("structures"):
        places.append(f"{', '.join(names)} with a margin of {focus['margin']:g} {unit}")
    for box in focus.get("boxes", ()):
        size, centre = ([f"{round(value, 1) + 0:g}" for value in box[key]] for key in ("size", "centre"))
        places.append(f"a box of {'×'.join(size)} {unit} around ({', '.join(centre)})")
    words = " within ".join(["bone"] * focus["bone"] + places)
    return f"{words}, drawn on the {focus['scan']} scan" if places else words


def linear_rows(report: "Report") -> list[Row]:
    """Of a transform that is linear throughout."""
    if not report.is_linear:
        return []

    def listed(values: list[float], axes: str, unit: str, decimals: int = 2) -> str:
        named = zip(axes, values, strict=False)
        return ", ".join(f"{axis} {round(value, decimals) + 0:+.{decimals}f}{unit}" for axis, value in named)

    shift, rotation, stretches = (report.linear[name] for name in ("shift", "rotation", "stretches"))
    frame = "LPS" if report.unit == "mm" else "right and down"
    decimals = decimals_for(report.scan("fixed").grid.spacing.min())
    rows = [
        ("Shift", listed(shift, "xyz", f" {report.unit}", decimals) + f" ({frame}, of the fixed image's centre)"),
        ("Rotation", "about " + listed(rotation, "xyz" if len(rotation) == 3 else "z", "°")),
    ]
    if any(abs(stretch - 1) > 5e-4 for stretch in stretches):
        rows.append(("Scaling", ", ".join(f"{stretch:.3f}" for stretch in stretches)))
    return rows


def report_rows(entries: Mapping[str, Any]) -> list[Row]:
    from gaussiandir.results.report import Report  # It loads numpy, which a worker must first find its own of.

    report = Report(entries)
    similarity = "{before:.2f} before, {after:.2f} after (" + report.method.correlation + " correlation in the {part})"
    digits = ".3g" if report.unit == "mm" or report.largest_motion < 100 else ".0f"
    work = report.method.work.format_map(entries)
    return [
        ("Status", report.status),
        *choice_rows(report),
        *[("Warped as", "a label map, so its values are not blended")] * bool(report.scan("moving").content),
        *steering_rows(report),
        *linear_rows(report),
        *match_rows(report),
        ("Similarity", similarity.format_map(report.similarity)),
        *intensity_rows(report.intensity),
        jacobian_row(report.jacobian),
        ("Largest motion", f"{report.largest_motion:{digits}} {report.unit}"),
        ("Time", f"{report.timings['total']:.1f} s ({work} on {report.device}, threads: {report.threads})"),
    ]


def training_rows(notes: Mapping[str, Any]) -> list[Row]:
    first, last = notes["history"][0], notes["history"][-1]
    size = "×".join(map(str, notes["size"]))
    return [
        ("Trained", f"{last['step']} steps in {last['seconds']:.0f} s, on {notes['volumes']} × {size} voxels"),
        ("Validation loss", f"{last['validation_loss']:.3f}, from {first['validation_loss']:.3f} at the start"),
        ("Error left", f"{last['error_left']:.1%} of known warps, from {first['error_left']:.1%} at the start"),
        ("Improved", f"{'yes' if notes['improved'] else 'no'}; the error to beat was {notes['error_to_beat']:.1%}"),
    ]


def score_rows(scores: Mapping[str, Any]) -> list[Row]:
    rows, unit = [], scores.get("unit", "mm")
    if error := scores.get("landmark_error"):
        before = scores["landmark_error_before"]["mean"]
        form = f".{decimals_for(max(before, error['max']))}f"
        mean = f"{error['mean']:{form}} {unit}, from {before:{form}} {unit} before ({error['count']} points)"
        spread = "SD {std:{0}}, median {median:{0}}, 95% within {p95:{0}}, worst {max:{0}} ".format(form, **error)
        rows += [("Landmark error", mean), ("", spread + unit)]
        if rounded := scores.get("landmark_error_rounded"):
            cells = "voxels" if unit == "mm" else "pixels"
            rows.append(("", f"{rounded['mean']:{form}} {unit} with the motion rounded to {cells}"))
    if overlap := scores.get("overlap"):
        mean, before = overlap["mean_dice"], scores["overlap_before"]["mean_dice"]
        rows.append(("Dice", "no mean" if mean is None else f"{mean:.3f}, from {before:.3f} before"))
        surface = "surface distance {mean_surface_distance:{0}} {unit}, "
        surface += "95% within {hausdorff_95:{0}}, worst {hausdorff:{0}}"
        form = f".{decimals_for(max((own['hausdorff'] or 0 for own in overlap['labels'].values()), default=0))}f"
        for label, own in overlap["labels"].items():
            distances = "lost in warping" if own["hausdorff"] is None else surface.format(form, unit=unit, **own)
            dice, seen = (f"{own.get(key, own['dice']):.3f}" for key in ("dice", "dice_in_view"))
            in_view = f" ({seen} where both scans show it)" * (seen != dice)
            guided = "; it guided the registration" * (label in scores.get("guiding_labels", ()))
            rows.append((f"  label {label}", f"{dice}{in_view}, {distances}{guided}"))
        if scores["unpaired_labels"]:
            rows.append(("  not scored", ", ".join(map(str, scores["unpaired_labels"])) + " (in one map only)"))
    return rows
