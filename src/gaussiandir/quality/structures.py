"""Each structure's overlap before and after, and whether an RTSTRUCT is independent evidence about its scan."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.io.dicom.tags import MANUFACTURER, files_of_kind
from gaussiandir.io.images.image_files import ImageSource, read_segments
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.progress import Progress
from gaussiandir.quality.scans import Subject
from gaussiandir.radiotherapy.structures.masks import Masks
from gaussiandir.results.dicom.series import series_behind
from gaussiandir.results.evaluate import evaluate
from gaussiandir.results.overlap import mask_overlap
from gaussiandir.results.result import Result

_MasksByName = Mapping[str, Volume]
Scored = tuple[list[dict[str, Any]], list[str]]
_AT_ONCE = 32  # Structures may overlap, so each takes one bit of the volume that is warped.


def drawn_structures(source: Any, role: str, subject: Subject) -> Mapping[str, Volume] | None:
    """None if `source` is neither an RTSTRUCT nor a folder with one. Doubts and its patient go to `subject`."""
    if not (isinstance(source, str | os.PathLike) and files_of_kind(Path(source), "RTSTRUCT")):
        series, scan = series_behind(source, f"{role} label map"), subject.series[role]
        if series and scan and series.key == scan.key:
            raise InputError(f"The {role} labels are the {role} scan itself. Give its RTSTRUCT file, or a label map.")
        return None
    from gaussiandir.io.dicom.derived import patient_of
    from gaussiandir.radiotherapy.ownership import drawn_on, owner, structures_claim
    from gaussiandir.radiotherapy.pair import RegisteredPair, Scan
    from gaussiandir.radiotherapy.structures.rtstruct import read_structure_set

    found = read_structure_set(source, f"{role} structure set")
    claim = replace(structures_claim(found), name=f"The {role} structure set")
    scans = {each: Scan(subject.result.facts.scan(each).grid, series) for each, series in subject.series.items()}
    subject.notes.extend(
        owner(claim, RegisteredPair(subject.result, scans, []), role, "", "Swap the two structure sets")[1]
    )
    if found.header.get("Manufacturer") == MANUFACTURER:
        subject.notes.append(
            f"GaussianDIR carried the {role} structures to their scan, so they are no independent evidence. "
            "Give structures that were drawn on it."
        )
    subject.patients.extend(patient_of(found.header))
    if not (closed := [structure.name for structure in found.structures if structure.outlines]):
        raise InputError(f"The {role} structure set has no closed contours. Export it again with its structures.")
    drawn, left_out = drawn_on(found, scans[role], closed)
    subject.notes.extend(f"In the {role} structure set: {note}" for note in left_out)
    return Masks({structure.name: stack for structure, stack in drawn if stack}, scans[role].grid)


def scored_structures(subject: Subject, fixed: ImageSource, moving: ImageSource, progress: Progress) -> Scored:
    """The scores of the structures that are on both images, and the names of the others."""
    result, sources = subject.result, {"fixed": fixed, "moving": moving}
    drawn = {role: drawn_structures(source, role, subject) for role, source in sources.items()}
    first, second = (drawn[role] or read_segments(source, f"{role} segmentation") for role, source in sources.items())
    if first is not None and second is not None:
        return _by_name(result, first, second, progress)
    if any(drawn.values()):
        raise InputError(
            "An RTSTRUCT's structures pair up by name, but the other file has only numbers. "
            "Give an RTSTRUCT or a Slicer .seg.nrrd for both images."
        )
    scores = evaluate(result, fixed_labels=fixed, moving_labels=moving)
    before, after = scores["overlap_before"]["labels"], scores["overlap"]["labels"]
    rows = [{"name": f"Label {label}", "before": before[label], "after": after[label]} for label in after]
    return rows, [f"Label {label:.0f}" for label in scores["unpaired_labels"]]


def _partners(fixed: Sequence[str], moving: Sequence[str]) -> dict[str, str]:
    """The same name, or else the only one that differs in nothing but case, spaces and underscores."""

    def alike(name: str, among: Sequence[str]) -> list[str]:
        return [other for other in among if plain(other) == plain(name)]

    def plain(name: str) -> list[str]:
        return name.casefold().replace("_", " ").split()

    return {
        name: name if name in moving else alike(name, moving)[0]
        for name in fixed
        if name in moving or len(alike(name, fixed)) == len(alike(name, moving)) == 1
    }


def _packed(masks: _MasksByName, names: Sequence[str], progress: Progress) -> tuple[Volume, list[bool]]:
    """The masks as bits, and whether each has any voxel."""
    packed, filled = None, []
    for bit, name in enumerate(names):
        mask = masks[name]
        packed = packed or Volume(np.zeros(mask.grid.shape, np.min_scalar_type(2 ** len(names) - 1)), mask.grid)
        packed.array[mask.array] |= 1 << bit
        filled.append(bool(mask.array.any()))
        progress.reach(0)
    assert packed
    return packed, filled


def _by_name(result: Result, fixed: _MasksByName, moving: _MasksByName, progress: Progress) -> Scored:
    partners, rows = _partners(list(fixed), list(moving)), list[dict[str, Any]]()
    # A segmentation's own grid may be cropped to it, and would hide what lands beside it.
    grid = result.mapping.start.grid
    for start in range(0, len(partners), _AT_ONCE):
        names, part = list(partners)[start : start + _AT_ONCE], progress.part(start / len(partners), 1)
        first, in_fixed = _packed(fixed, names, part)
        second, in_moving = _packed(moving, [partners[name] for name in names], part)
        warped = volume_of(result.warp_labels(image_of(second))).array
        target, unmoved = (
            each.array if each.grid.matches(grid) else resampled(each, grid, nearest=True).array
            for each in (first, second)
        )
        for bit, name in enumerate(names):
            if in_fixed[bit] and in_moving[bit]:
                true, before, after = ((array & (1 << bit)) > 0 for array in (target, unmoved, warped))
                scores = {"before": mask_overlap(true, before, grid), "after": mask_overlap(true, after, grid)}
                rows.append({"name": name, **scores})
            progress.reach((start + bit + 1) / len(partners))
    if not rows:
        raise InputError(
            f"No structure is drawn on both images under one name: the fixed image has {', '.join(fixed)}, and the "
            f"moving image has {', '.join(moving)}. Give each structure the same name in both."
        )
    scored = {name for row in rows for name in (row["name"], partners[row["name"]])}
    return rows, [name for name in dict.fromkeys([*fixed, *moving]) if name not in scored]
