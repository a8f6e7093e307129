"""Everything that a quality report measures, and its verdict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaussiandir.error_map.estimate import ErrorMap
from gaussiandir.io.images.image_files import ImageSource
from gaussiandir.progress import Progress
from gaussiandir.quality.estimated_error import doubts_of, error_map_of, resolution_of, summarised
from gaussiandir.quality.focus import focus_of
from gaussiandir.quality.outlines import Outline, effects_on, outlines_of, target_among
from gaussiandir.quality.region import Region, distance_summary, round_trip
from gaussiandir.quality.repeats import SUPPLY, Swapped, repeated, supplied, why_not_repeated
from gaussiandir.quality.scans import Subject, opened
from gaussiandir.quality.structures import Structures, structures_of
from gaussiandir.quality.tolerances import OwnTolerances, Tolerances, largest_voxel_side, rounding_of
from gaussiandir.quality.verdict import Check, checks_of, headline, verdict_of
from gaussiandir.results.evaluate import evaluate
from gaussiandir.results.foreign import UNCHECKED
from gaussiandir.results.input_paths import path_of
from gaussiandir.results.landmarks import PointSource
from gaussiandir.results.loading import ResultSource

FORMAT_VERSION = 1
_NOTHING_IN_COMMON = "The two registrations have no part of the fixed image in common."
_FOCUS = "the region of the fit"
_ONLY_THERE = " The fit was confined to a region, and the estimated error is judged only there."
_DICE_NOISE = 0.03  # what resampling alone takes from structures that were aligned already


@dataclass(frozen=True)
class Truth:
    fixed_points: PointSource | None = None
    moving_points: PointSource | None = None
    fixed_labels: ImageSource | None = None
    moving_labels: ImageSource | None = None
    voxel_indices: bool = False
    target: str | int | None = None

    @property
    def sources(self) -> list[object]:
        return [self.fixed_points, self.moving_points, self.fixed_labels, self.moving_labels]

    @property
    def labels(self) -> dict[str, ImageSource]:
        given = {"fixed": self.fixed_labels, "moving": self.moving_labels}
        return {role: source for role, source in given.items() if source is not None}


@dataclass(frozen=True)
class Findings:
    """The measures, and what the pictures need beside them."""

    measures: dict[str, Any]
    region: Region
    errors: ErrorMap | None
    outlines: list[Outline]
    target: Outline | None


def measured(
    subject: Subject,
    truth: Truth,
    own: OwnTolerances,
    swapped: ResultSource | None,
    repeats: bool,
    threads: int | None,
    shown: Callable[[str], str],
    progress: Progress,
) -> Findings:
    """`shown` gives a structure's name as the report may show it."""
    result, tolerances = subject.result, _tolerances(subject, own)
    focus, unit = focus_of(subject), result.facts.unit
    mask = focus or subject.masks["fixed"]
    region = Region.of(subject.drawn, subject.scans, mask, _FOCUS if focus else "the fixed mask")
    measures: dict[str, Any] = {"format_version": FORMAT_VERSION, "tolerance": tolerances.distance, "unit": unit}
    structures = structures_of(subject, truth.labels, progress.part(0, 0.15, "Scoring"))
    measures |= _against_truth(subject, truth, structures, tolerances)
    outlines = outlines_of(structures.masks, structures.kinds, region)
    target, notes = target_among(outlines, truth.target), measures["warnings"]
    back = _swapped(subject, region, swapped, repeats, threads, progress.part(0.15, 0.65), notes)
    errors = error_map_of(subject, progress.part(0.65, 1, "Estimating the error"))
    tolerances = replace(tolerances, search=resolution_of(errors) if errors else 0)

    effects = {
        each.name: effects_on(each, region, errors, tolerances.limit("estimated_error", each.name)) for each in outlines
    }
    paired = [row | effects[row["name"]] for row in structures.rows]
    one_sided = [{"name": each.name} | effects[each.name] for each in outlines if len(each.masks) == 1]
    measures |= {
        "structures": paired,
        "one_sided_structures": one_sided,
        "unpaired_structures": structures.unpaired,
        "target": target and target.name,
        "tolerances": tolerances.described(effects),
        "region": region.name,
        "rigid_part": region.rigid_part(),
        "inverse_consistency": _consistency(subject, region, back, tolerances),
        "disagreement": errors and summarised(errors, region, mask, tolerances),
    }
    watched = {measures["target"], *(name for name in effects if "estimated_error" in own.of_structure(name))}
    counted = [row for row in paired + one_sided if row["name"] in watched]
    checks = checks_of(measures, tolerances, back.reason or _NOTHING_IN_COMMON)
    _rename(measures, checks, shown)
    doubts = doubts_of(measures["disagreement"], counted, unit, _FOCUS if region.name == _FOCUS else "the anatomy")
    verdict = verdict_of(checks, result.status, notes + doubts)
    measures |= {"checks": checks, "doubts": doubts, "verdict": verdict}
    measures["headline"] = headline(verdict, checks, result.status, doubts) + _ONLY_THERE * (region.name == _FOCUS)
    return Findings(measures, region, errors, outlines, target)


def _rename(measures: dict[str, Any], checks: list[Check], shown: Callable[[str], str]) -> None:
    for owner, key in ((measures, "unpaired_structures"), (measures["tolerances"], "unused_structures")):
        owner[key] = list(map(shown, owner[key]))
    named = [(row, "name") for row in measures["structures"] + measures["one_sided_structures"]]
    for owner, key in (*named, *((check, "structure") for check in checks), (measures, "target")):
        owner[key] = owner[key] and shown(owner[key])


def _tolerances(subject: Subject, own: OwnTolerances) -> Tolerances:
    grids = [scan.grid for scan in subject.result.facts.scans]
    if subject.result.medium.in_pixels:
        return Tolerances(own, None, rounding_of(*grids))
    # An uneven series' grid is finer than what was scanned.
    uneven = (series.slicing for series in subject.series.values() if series and not series.slicing.is_even)
    voxel = max([largest_voxel_side(*grids), *(float(slicing.voxel_size.max()) for slicing in uneven)])
    return Tolerances(own, voxel, rounding_of(*grids))


def _against_truth(subject: Subject, truth: Truth, structures: Structures, tolerances: Tolerances) -> dict[str, Any]:
    result = subject.result
    scores = evaluate(
        result, fixed_points=truth.fixed_points, moving_points=truth.moving_points, voxel_indices=truth.voxel_indices
    )
    notes = [note for note in scores["warnings"] if note != UNCHECKED] + subject.notes  # The report is that check.
    masks = {scan.mask for scan in result.facts.scans} - {None}
    if structures.rows and masks & set(map(path_of, truth.labels.values())):
        notes.append("The structures were also the registration's masks, so their overlap flatters it.")
    # Between scans that were aligned already, a right result is a little worse than none half of the time.
    if error := scores.get("landmark_error"):
        worsening = error["mean"] - scores["landmark_error_before"]["mean"]
        if worsening > tolerances.rounding / 2:
            notes.append("On average, the landmarks lie further apart than they did before registration.")
    losses = [row["before"]["dice"] - row["after"]["dice"] for row in structures.rows if not row["is_guide"]]
    if losses and np.mean(losses) > _DICE_NOISE:
        notes.append("On average, the structures overlap less than they did before registration.")
    return {
        "status": result.status,
        "warnings": notes,
        **{key: scores.get(key) for key in ("landmark_error", "landmark_error_before", "jacobian")},
        "guidance_rows": scores.get("guidance_rows", []),
    }


def _swapped(
    subject: Subject,
    region: Region,
    given: ResultSource | None,
    repeats: bool,
    threads: int | None,
    progress: Progress,
    notes: list[str],
) -> Swapped:
    if given is not None:
        other = opened(given, subject.sources["moving"], subject.sources["fixed"])[0]
        return supplied(subject.result, other, region.points, notes)
    if repeats:
        return repeated(subject, threads=threads, progress=progress, notes=notes)
    never = why_not_repeated(subject.result.report)
    return Swapped(reason=f"{never} {SUPPLY}" if never else "The swapped registration was skipped.")


def _consistency(subject: Subject, region: Region, back: Swapped, tolerances: Tolerances) -> dict[str, Any] | None:
    if back.moving_to_fixed is None:
        return None
    misses = round_trip(subject.result.mapping.map_where_defined, back.moving_to_fixed, region.points)
    return distance_summary(misses, tolerances.limit("inverse_consistency")) if len(misses) else None
