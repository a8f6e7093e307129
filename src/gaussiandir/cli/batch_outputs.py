"""A batch module's output files: checked before the registration, and written together after it."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cli.batch_landmarks import Landmarks, check_table_suffix
from gaussiandir.cli.batch_request import RETURN_FILE, Request
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.atomic import check_writable_file, whole_file
from gaussiandir.io.images.image_files import check_image_output, check_image_suffix, is_nifti_name, write_image
from gaussiandir.io.images.itk import volume_of
from gaussiandir.io.images.large import open_grid
from gaussiandir.io.points.point_files import PointList, check_point_suffix, write_points
from gaussiandir.io.transforms import write_transform
from gaussiandir.progress import Progress
from gaussiandir.results.control_points import write_control_points
from gaussiandir.results.report import write_report
from gaussiandir.results.result import Result, geometry_of

Writers = dict[str, Callable[[Path], object]]


def _check_suffix(suffix: str, path: Path) -> None:
    if path.suffix != suffix:
        raise InputError(f"Cannot write {path}: this output has one format. End the name in {suffix}.")


_SUFFIX_CHECKS: dict[str, Callable[[Path], None]] = {
    "outputTransform": partial(_check_suffix, ".h5"),
    "outputVolume": check_image_suffix,
    "outputFixed": check_image_suffix,
    "outputMoving": check_image_suffix,
    "outputJacobian": check_image_suffix,
    "outputMagnitude": check_image_suffix,
    "outputControlPoints": check_point_suffix,
    "outputLandmarkErrors": check_table_suffix,
    "outputReport": partial(_check_suffix, ".json"),
    "outputMatches": partial(_check_suffix, ".csv"),
    "outputPhantom": partial(_check_suffix, ".npz"),
    "outputGaussians": partial(_check_suffix, ".npz"),
}


def check_outputs(request: Request) -> None:
    # Slicer names a node's file after the node, so this also catches one node chosen twice.
    taken = {os.path.realpath(path): name for name, path in request.inputs.items()}
    for name, path in _files_to_write(request).items():
        if (other := taken.setdefault(os.path.realpath(path), name)) != name:
            raise InputError(f"{name} would replace {other}. Give each output a file or node of its own.")
        if name in _SUFFIX_CHECKS:
            _SUFFIX_CHECKS[name](path)
        check_writable_file(path, overwrite=_may_replace(request, path), inputs=request.inputs.values())


def check_output_grids(request: Request, scans: Mapping[str, Path]) -> None:
    """`scans` has the volumes by their roles."""
    for name, path in request.outputs.items():
        if _SUFFIX_CHECKS.get(name) is check_image_suffix and is_nifti_name(path):
            role = "moving" if name == "outputMoving" else "fixed"
            check_image_output(path, open_grid(scans[role], f"{role} image", request.texts.get("voxelSize")))


def write_outputs(
    request: Request, result: Result, landmarks: Landmarks | None, scores: Mapping[str, Any], progress: Progress
) -> None:
    """For the Gaussian batch module."""
    gaussians = result.gaussians
    assert gaussians is not None
    returned = verdict(result.report, scores["warnings"]) | {
        "meanLandmarkErrorBefore": scores.get("landmark_error_before", {}).get("mean", math.nan),
        "meanLandmarkError": scores.get("landmark_error", {}).get("mean", math.nan),
        "gaussianCount": result.report["gaussians"],
        "seconds": result.report["timings"]["total"],
    }
    writers = result_writers(result, identifiers=request.identifiers) | {
        "outputControlPoints": partial(write_points, PointList(gaussians.centres, ("",) * len(gaussians))),
        "outputGaussians": partial(write_control_points, gaussians),
    }
    if landmarks is not None:
        writers["outputLandmarkErrors"] = partial(landmarks.write_table, result, scores["guidance_rows"])
    write_together(request, writers, returned, progress)


def result_writers(result: Result, *, identifiers: bool = False) -> Writers:
    """The outputs that every method has."""
    return {
        "outputTransform": partial(write_transform, geometry_of(result).fixed_to_moving),
        "outputVolume": lambda path: write_image(volume_of(result.warped), path),
        "outputJacobian": lambda path: write_image(volume_of(result.jacobian()), path),
        "outputMagnitude": lambda path: write_image(_magnitude(result), path),
        "outputReport": partial(write_report, result.report, identifiers=identifiers),
    }


def verdict(report: Mapping[str, Any], warnings: Iterable[str]) -> dict[str, Any]:
    """The returned values that every method has."""
    return {
        "status": report["status"],
        "warnings": " ".join(warnings) or "none",
        "similarityBefore": report["similarity"]["before"],
        "similarityAfter": report["similarity"]["after"],
        "foldedPercent": report["jacobian"]["folded_percent"],
        "largestMotion": report["largest_motion"],
    }


def write_together(request: Request, writers: Writers, returned: Mapping[str, Any], progress: Progress) -> None:
    """No file gets its name before all are complete, so a failure or a kill leaves none that looks like a result."""
    lines = "".join(f"{name} = {value}\n" for name, value in returned.items())
    writers = writers | {RETURN_FILE: lambda path: path.write_text(lines, encoding="utf-8", newline="\n")}
    files = _files_to_write(request)
    with ExitStack() as pending:
        for done, (name, path) in enumerate(files.items()):
            progress.reach(done / len(files))
            writers[name](pending.enter_context(whole_file(path, overwrite=_may_replace(request, path))))


def _files_to_write(request: Request) -> dict[str, Path]:
    return request.outputs | ({RETURN_FILE: request.return_file} if request.return_file else {})


def _may_replace(request: Request, path: Path) -> bool:
    """Slicer's temporary files are always replaced: it reuses their names, and can be told to keep them."""
    return request.overwrite or request.is_slicers_own(path)


def _magnitude(result: Result) -> Volume:
    transform, grid = geometry_of(result).starting_from("fixed")
    vectors = transform.displacements(grid).array
    return Volume(np.sqrt(np.einsum("...i,...i", vectors, vectors)).astype(np.float32, copy=False), grid)
