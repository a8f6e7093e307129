"""The quality report, from a result to its page."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.errors import InputError
from gaussiandir.io.atomic import check_writable_file, whole_file
from gaussiandir.io.images.image_files import ImageSource, check_image_output, check_image_suffix
from gaussiandir.io.images.stacks import VoxelSize
from gaussiandir.io.images.voxel_sizes import sized_pair
from gaussiandir.io.result_members import QUALITY_PAGE, is_our_page
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.quality import description
from gaussiandir.quality.description import identifiers_of, without_files, without_patient
from gaussiandir.quality.estimated_error import save_map
from gaussiandir.quality.measures import Truth, measured
from gaussiandir.quality.pictures import drawn
from gaussiandir.quality.scans import Subject, opened
from gaussiandir.quality.tolerances import MOST_LEFT, OwnTolerances, ToleranceSource
from gaussiandir.quality.verdict import GRADES, checked_grade
from gaussiandir.results.landmarks import PointSource
from gaussiandir.results.loading import ResultSource, files_behind
from gaussiandir.results.pictures.page import write_page
from gaussiandir.results.report import ROLES
from gaussiandir.results.result import Result
from gaussiandir.settings import Settings

FilePath = str | os.PathLike[str]


def checked_page(
    result: Result,
    folder: Path | None,
    out: str | os.PathLike[str] | None,
    distrust_map: str | os.PathLike[str] | None,
    given: Iterable[object],
    *,
    overwrite: bool,
) -> Path:
    """Where the page goes. `given` are the caller's other arguments, of which the paths are inputs."""
    if out is None and folder is None:
        raise InputError("This result has no folder to put the page in. Name one with `out`, such as report.html.")
    page = folder / QUALITY_PAGE if out is None and folder else Path(out or "")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report {page} would be a web page. End its name in .html; a browser prints it to PDF.")
    inputs = [Path(path) for path in given if isinstance(path, str | os.PathLike)]
    folders = [place for place in (*inputs, folder) if place and place.is_dir()]
    inputs += [file for place in folders for file in files_behind(result, place) if file.name != QUALITY_PAGE]
    inputs += result.facts.files
    if distrust_map is not None:
        check_image_suffix(distrust_map)
        check_writable_file(distrust_map, overwrite=overwrite, inputs=inputs)
    if out is None and page.is_file() and not is_our_page(page):
        raise InputError(f"{page} is in the way, and GaussianDIR did not write it. Move it, or name a page with `out`.")
    check_writable_file(page, overwrite=overwrite, inputs=inputs)
    return page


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
    voxel_size: VoxelSize | None = None,
    fixed_voxel_size: VoxelSize | None = None,
    moving_voxel_size: VoxelSize | None = None,
    target: str | int | None = None,
    tolerances: ToleranceSource | None = None,
    tolerance: float | None = None,
    least_dice: float | None = None,
    grade: int | None = None,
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

    `result` is a `Result`, its folder, a DICOM REG file or another program's transform. `out` defaults to report.html
    in that folder. Images and masks default to the registered files. Points and labels are as for `evaluate`; labels
    may also be RTSTRUCT files, and may be given for one image only. The planes go through the structure `target`.
    `tolerances` is a clinic's own file or dict, and `tolerance` and `least_dice` are its two main limits. `grade` is
    the reviewer's, from 0 to 4. With `repeats`, the images are registered the other way round, unless `swapped` is
    such a result. `distrust_map` is an image file for the estimated error. Paths and patients' names appear only with
    `identifiers`. Progress, cancelling and errors are as for `register`.
    """
    whole = Progress(progress, cancel)
    whole.part(0, 0, "Reading the images")
    threads = Settings(threads=threads).threads
    own, grade = OwnTolerances.of(tolerances, tolerance, least_dice), checked_grade(grade)
    sizes = voxel_size, fixed_voxel_size, moving_voxel_size
    pairs = (fixed, moving), (fixed_mask, moving_mask), (fixed_labels, moving_labels)
    (fixed, moving), (fixed_mask, moving_mask), (fixed_labels, moving_labels) = (sized_pair(*p, *sizes) for p in pairs)
    truth = Truth(fixed_points, moving_points, fixed_labels, moving_labels, voxel_indices, target)
    given = [result, swapped, fixed, moving, fixed_mask, moving_mask, tolerances, *truth.sources]
    with limited_threads(threads), ExitStack() as outputs:
        loaded, folder = opened(result, fixed, moving)
        page = checked_page(loaded, folder, out, distrust_map, given, overwrite=overwrite)
        subject = Subject.of(loaded, folder, (fixed, moving), (fixed_mask, moving_mask))
        if distrust_map is not None:
            check_image_output(distrust_map, subject.drawn.mapping.grid)
            if missing := next((role for role in ROLES if subject.scans[role] is None), None):
                raise InputError(f"The map needs the {missing} image. Give `{missing}`, or leave `distrust_map` out.")
        named = [identifiers_of(subject.sources[role], subject.series[role]) if identifiers else {} for role in ROLES]
        hidden = str if identifiers else partial(without_patient, facts=subject.patients)
        found = measured(subject, truth, own, swapped, repeats, threads, hidden, whole.part(0.05, 0.8, "Scoring"))
        measures: dict[str, Any] = found.measures | {"grade": grade}
        if not identifiers:
            measures["warnings"] = [hidden(without_files(text, loaded.facts, given)) for text in measures["warnings"]]
        if distrust_map is not None and found.errors:
            whole.part(0.8, 0.85, "Saving the error map")
            pending = outputs.enter_context(whole_file(distrust_map, overwrite=overwrite))
            measures["disagreement"]["unknown_value"] = save_map(found.errors, found.region.grid, pending)
        drawing = whole.part(0.85, 1, "Drawing the page")
        sides = [
            names | description.image_rows(loaded, role, subject.masks[role] is not None)
            for role, names in zip(ROLES, named, strict=True)
        ]
        write_page(
            "report.html",
            outputs.enter_context(whole_file(page, overwrite=overwrite)),
            **measures,
            images={label: [side.get(label, "") for side in sides] for label in sides[0] | sides[1]},
            how=description.method_rows(loaded.facts, hidden) + description.checksum_rows(loaded.facts, folder),
            settings=description.settings_line(loaded.facts),
            figures=drawn(found, subject.scans, hidden),
            grades=GRADES,
            most_left=MOST_LEFT,
            in_pixels=loaded.medium.in_pixels,
            is_flat=not found.region.grid.free_axes.all(),
            is_reduced=subject.drawn is not loaded,
            is_judged=loaded.facts.method.is_ours,
            identifiers=identifiers,
            today=date.today().isoformat(),
        )
        drawing.reach(0.99)
    Progress(progress).part(1, 1, "Done")
    return measures
