"""Carrying a structure set to the other scan."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.images.image_files import ImageSource
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.radiotherapy.ownership import drawn_on, owner, structures_claim
from gaussiandir.radiotherapy.pair import OTHER, Record, Registration, announced, open_pair
from gaussiandir.radiotherapy.structures.carry import Carried, carried_structure
from gaussiandir.radiotherapy.structures.contour_stack import ContourStack
from gaussiandir.radiotherapy.structures.masks import Labels, mask_of
from gaussiandir.radiotherapy.structures.rtstruct import read_structure_set, write_structure_set
from gaussiandir.results.result import Space, check_space

FILES = {"rtstruct": "structures.dcm", "segmentation": "structures.seg.nrrd", "labels": "labels.nrrd"}
SUMMARY = "contours.json"
_OWNED = (*FILES.values(), SUMMARY)


def carry_contours(
    result: Registration,
    structures: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    to: Space | None = None,
    only: Sequence[str] | None = None,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> dict[str, Any]:
    """Write an RTSTRUCT's structures, or `only` those named, on the other scan: as an RTSTRUCT and as labels.

    `result` is a Result, its folder or a DICOM REG file. `to` is needed where the headers leave the direction open.
    `fixed` and `moving` are the scans, for a REG file, or if they have moved or were registered as copies.
    Returns what `out`/contours.json holds, with whole paths under "files".
    """
    if to is not None:
        check_space(to)
    job = Progress(progress, cancel).part(0, 1, "Reading")
    found, pair = read_structure_set(structures), open_pair(result, fixed, moving)
    check_writable_folder(out, overwrite=overwrite, owned=_OWNED, inputs=[found.path, *pair.files])
    source, notes = owner(
        structures_claim(found),
        pair,
        to and OTHER[to],
        "Say where it goes, with `to='fixed'` or `to='moving'`",
        f"It cannot be carried to the {to} scan, so check `to`",
    )
    drawn, left_out = drawn_on(found, pair.scans[source], only, needs_all=True)
    record = Record([pair], OTHER[source], notes + left_out)
    record.inherit("The structure set", found.header)
    labels, carried, rows = Labels(record.target.grid, len(drawn)), [], []
    for index, (structure, stack) in enumerate(drawn):
        part = job.part(0.05 + 0.85 * index / len(drawn), 0.05 + 0.85 * (index + 1) / len(drawn), "Carrying")
        each = carried_structure(structure, stack, pair, source, part)
        place = None
        if each.stack:
            place = labels.add(structure.name, structure.colour, mask_of(each.stack, record.target.grid))
        rows.append(_row(each, stack, place))
        carried.append(each.structure)
        record.notes.extend(each.warnings)
    if not any(each.outlines or len(each.points) for each in carried):
        raise InputError(f"No structure lands within the {record.to} scan. Check the registration, and `to`.")
    job.part(0.9, 1, "Writing")
    with whole_folder(out, overwrite=overwrite, owned=_OWNED) as staging:
        if record.target.series and record.target.can_be_referred_to:
            front, name = record.caution([found.header]), found.header.get("StructureSetLabel") or "structures"
            texts = {"label": f"{front}DIR {name}", "description": f"{front}{record.done.capitalize()} {name}"}
            write_structure_set(carried, record.target.series, staging / FILES["rtstruct"], **texts)
        else:
            record.note_no_dicom("RTSTRUCT")
        if any(each.outlines for each in carried):
            labels.write_layers(staging / FILES["segmentation"])
            labels.write_flat(staging / FILES["labels"])
        summary = record.write(staging / SUMMARY, FILES, overlapping=labels.overlap, structures=rows)
        job.part(1, 1, "Writing")
    return announced(summary, Path(out))


def _row(carried: Carried, before: ContourStack | None, place: tuple[int, int] | None) -> dict[str, Any]:
    return {
        "name": carried.structure.name,
        "number": carried.structure.number,
        "label": place and place[0],
        "layer": place and place[1],
        "volume_before_cc": before and before.volume / 1000,
        "volume_after_cc": before and (carried.stack.volume / 1000 if carried.stack else 0.0),
        "carried_percent": None if carried.share is None else 100 * carried.share,
        "points": carried.structure.points.tolist(),
    }
