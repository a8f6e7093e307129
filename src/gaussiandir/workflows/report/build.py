"""The quality report, from a result to its page."""

import os
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.errors import InputError
from gaussiandir.io.atomic import whole_file
from gaussiandir.io.images import ImageSource, check_image_output, write_image
from gaussiandir.io.report import ROLES
from gaussiandir.io.result_members import REG_METHOD
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.quality.page import write_page
from gaussiandir.settings import Settings
from gaussiandir.workflows.point_pairs import PointSource
from gaussiandir.workflows.report import description
from gaussiandir.workflows.report.figures import drawn
from gaussiandir.workflows.report.identity import identifiers_of, without_files, without_patient
from gaussiandir.workflows.report.measures import Findings, Truth, measured
from gaussiandir.workflows.report.outputs import checked_page
from gaussiandir.workflows.report.region import on_every_voxel
from gaussiandir.workflows.report.subject import ResultSource, Subject, opened
from gaussiandir.workflows.result import mapping_of

FilePath = str | os.PathLike[str]


def quality_report(
    result: ResultSource,
    out: FilePath | None = None,
    *,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
    fixed_mask: ImageSource | None = None,
    moving_mask: ImageSource | None = None,
    fixed_points: PointSource | None = None,
    moving_points: PointSource | None = None,
    fixed_labels: ImageSource | None = None,
    moving_labels: ImageSource | None = None,
    voxel_indices: bool = False,
    swapped: ResultSource | None = None,
    repeats: bool = True,
    distrust_map: FilePath | None = None,
    identifiers: bool = False,
    threads: int | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> dict[str, Any]:
    """Write a page that checks a result against AAPM TG-132's tolerances, and return its measures.

    `result` is a `Result`, its folder or a DICOM REG file. `out` defaults to report.html in that folder. Images and
    masks default to the registered files. Points and labels are as for `evaluate`; labels may also be RTSTRUCT or
    .seg.nrrd files. With `repeats`, the images are registered again: with other seeds, and the other way round unless
    `swapped` is such a result. `distrust_map` is an image file for the disagreement between them all. Paths and
    patients' names appear only with `identifiers`. Progress, cancelling and errors are as for `register`.
    """
    whole = Progress(progress, cancel)
    whole.part(0, 0, "Reading the images")
    threads = Settings(threads=threads).threads
    truth = Truth(fixed_points, moving_points, fixed_labels, moving_labels, voxel_indices)
    given = [result, swapped, fixed, moving, fixed_mask, moving_mask, *truth.sources]
    with limited_threads(threads), ExitStack() as outputs:
        loaded, folder = opened(result, fixed, moving)
        page = checked_page(loaded, folder, out, distrust_map, given, overwrite=overwrite)
        subject = Subject.of(loaded, folder, (fixed, moving), (fixed_mask, moving_mask))
        if distrust_map is not None:
            check_image_output(distrust_map, mapping_of(subject.drawn, "fixed")[1])
        named = [identifiers_of(subject.sources[role], subject.series[role]) if identifiers else {} for role in ROLES]
        found = measured(subject, truth, swapped, repeats, threads, whole.part(0.05, 0.85, "Scoring"))
        measures = found.measures
        if not identifiers:
            _withhold(found, loaded.report, given)
        if distrust_map is not None:
            _save_map(found, outputs.enter_context(whole_file(distrust_map, overwrite=overwrite)), whole)
        drawing = whole.part(0.9, 1, "Drawing the page")
        sides = [
            names | description.image_rows(loaded.report, role, subject.masks[role] is not None)
            for role, names in zip(ROLES, named, strict=True)
        ]
        write_page(
            "report.html",
            outputs.enter_context(whole_file(page, overwrite=overwrite)),
            **measures,
            images={label: [side.get(label, "") for side in sides] for label in sides[0] | sides[1]},
            how=description.method_rows(loaded.report) + description.checksum_rows(loaded.report, folder),
            settings=description.settings_line(loaded.report),
            figures=drawn(found.region, subject.scans, found.comparison, measures),
            is_reduced=subject.drawn is not loaded,
            is_judged=loaded.report.get("method") != REG_METHOD,
            identifiers=identifiers,
            today=date.today().isoformat(),
        )
        drawing.reach(0.99)
    Progress(progress).part(1, 1, "Done")
    return measures


def _withhold(found: Findings, report: dict[str, Any], given: list[Any]) -> None:
    measures, hidden = found.measures, partial(without_patient, facts=found.patients)
    measures["warnings"] = [hidden(without_files(text, report, given)) for text in measures["warnings"]]
    measures["unpaired_structures"] = list(map(hidden, measures["unpaired_structures"]))
    for rows, key in ((measures["structures"], "name"), (measures["checks"], "structure")):
        for row in rows:
            row[key] = row[key] and hidden(row[key])


def _save_map(found: Findings, path: Path, whole: Progress) -> None:
    if not found.measures["disagreement"]:
        raise InputError(f"There is no distrust map to save. {found.reason} Or leave --distrust-map out.")
    saving = whole.part(0.85, 0.9, "Saving the distrust map")
    grid, tolerance = found.region.geometry.fixed, found.measures["tolerance"] or 0
    write_image(on_every_voxel(found.comparison.disagreement, grid, tolerance, saving.reach), path)
