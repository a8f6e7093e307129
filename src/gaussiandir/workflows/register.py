"""Registering two images, from the files to the result."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gaussiandir.compiled.kernels import limited_threads, on_compilation
from gaussiandir.errors import RegistrationWarning
from gaussiandir.gaussian import engine
from gaussiandir.gaussian.backends.choice import choose_backend
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.plan import resolved
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import apply
from gaussiandir.io import report as report_file
from gaussiandir.io.control_points import ControlPoints
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.images import ImageSource
from gaussiandir.io.transforms import TransformSource
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.workflows.assessment import assess, versions
from gaussiandir.workflows.configure import SettingsSource, configured
from gaussiandir.workflows.dicom.series import patient_warning, series_behind
from gaussiandir.workflows.guidance import missed_guidance, read_guidance
from gaussiandir.workflows.initial import InitialTransform
from gaussiandir.workflows.inputs import path_of, read_inputs
from gaussiandir.workflows.point_pairs import PointSource
from gaussiandir.workflows.refine import Earlier
from gaussiandir.workflows.result import Result
from gaussiandir.workflows.stopwatch import Stopwatch
from gaussiandir.workflows.warp import warped_volume


def _control_points(fit: engine.Fit, affine: np.ndarray, fixed: Grid) -> ControlPoints:
    columns = []
    for field in fit.fields:
        each, to_world = field.gaussians, frame_to_world(fixed) / [*field.stretch, 1]
        linear = to_world[:3, :3]
        turned = linear @ each.rotations @ np.linalg.inv(linear)
        columns.append((apply(to_world, each.centres), each.translations @ linear.T, linear @ each.axes, turned))
    centres, translations, axes, rotations = map(np.concatenate, zip(*columns, strict=True))
    parts = np.repeat([part.name for part in fit.parts], [len(field.gaussians) for field in fit.fields])
    return ControlPoints(centres, np.cbrt(np.abs(np.linalg.det(axes))), translations, parts, affine, axes, rotations)


def _described(
    image: ImageSource, series: Series | None, mask: ImageSource | None, guidance: list[Any], grid: Grid
) -> dict[str, Any]:
    entry = {"path": path_of(image), "mask": path_of(mask), "guidance": guidance, **report_file.describe_grid(grid)}
    return entry | ({"series": series.key} if series else {})


def register(
    fixed: ImageSource,
    moving: ImageSource,
    *,
    preset: str | None = None,
    settings: SettingsSource | None = None,
    fixed_mask: ImageSource | None = None,
    moving_mask: ImageSource | None = None,
    initial_transform: TransformSource | None = None,
    fixed_guidance: PointSource | None = None,
    moving_guidance: PointSource | None = None,
    refine: Result | TransformSource | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    _fit: Callable[..., engine.Fit] | None = None,  # not public: a sequence starts each fit from the last
    **changes: Any,
) -> Result:
    """Find the transform from `fixed` points to `moving` points. Images are paths or SimpleITK images.

    `settings` (a file, a dict or a `Settings`) overrides the preset, and keywords such as `steps=400` override both.
    `initial_transform` (an ITK file or object) is where the fit starts; the result includes it.
    `fixed_guidance` and `moving_guidance` (files or arrays) are point pairs that the transform has to carry.
    `refine` (a result, its folder or a transform) is kept, and fitted again around those points only.
    `progress(fraction, stage)` is called as the work goes on. Once `cancel()` is true, `Cancelled` is raised.
    Bad input raises `InputError`; a result that should not be trusted comes with a `RegistrationWarning`.
    """
    earlier = None if refine is None else Earlier.of(refine, initial_transform, fixed_guidance, moving_guidance)
    if earlier and earlier.report and preset is None and settings is None:
        settings = {"preset": earlier.report["preset"], **earlier.report["settings"]}
    preset, chosen = configured(preset, settings, changes)
    fallbacks: list[str] = []
    backend, stopwatch = choose_backend(chosen, fallbacks.append), Stopwatch(progress, cancel)
    whole = Progress(stopwatch, cancel)
    with limited_threads(chosen.threads) as threads, on_compilation(stopwatch.announce_compiling):
        whole.part(0, 0.05, "Reading the images")
        inputs = read_inputs(fixed, moving, fixed_mask, moving_mask, threads)
        grids = inputs.fixed.grid, inputs.moving.grid
        scans = series_behind(fixed, "fixed image"), series_behind(moving, "moving image")
        chosen = resolved(chosen, grids[0])
        if earlier:
            earlier.check_grids(*grids)
        pairs = read_guidance(fixed_guidance, moving_guidance, grids, earlier.report if earlier else None)
        start = earlier.transform if earlier else initial_transform
        initial = None if start is None else InitialTransform(start, grids[0].dimension)
        placed = initial.applied(inputs) if initial else inputs
        guides = replace(initial.undone(pairs), local=bool(earlier)) if pairs and initial else pairs
        fitting = whole.part(0.05, 0.9, "Preparing the images")
        fit = (_fit or engine.fit)(
            placed.fixed,
            placed.moving,
            placed.fixed_mask,
            placed.moving_mask,
            replace(chosen, prealign="none") if earlier else chosen,
            backend,
            fitting,
            guides,
        )
        whole.part(0.9, 0.95, "Checking the result")
        transform = initial.after(fit.fixed_to_moving, grids[0], chosen) if initial else fit.fixed_to_moving
        cautions = missed_guidance(pairs, transform, grids[1]) if pairs else []
        measured = assess(fit, transform, grids[0], cautions + (earlier.cautions if earlier else []))
        gaussians = _control_points(fit, transform.affine, grids[0])
        del fit, placed
        whole.part(0.95, 1, "Warping the image")
        warped = warped_volume(inputs.moving, grids[0], transform, must_overlap=False, backend=backend)
        whole.part(1, 1, "Done")
    report = {
        "format_version": report_file.FORMAT_VERSION,
        **measured,
        "warnings": patient_warning(*scans) + measured["warnings"] + fallbacks,
        "method": "gaussian",
        "gaussians": len(gaussians),
        "fixed": _described(fixed, scans[0], fixed_mask, pairs.fixed.tolist() if pairs else [], grids[0]),
        "moving": _described(moving, scans[1], moving_mask, pairs.moving.tolist() if pairs else [], grids[1]),
        "initial_transform": path_of(initial_transform) or initial_transform is not None,
        "refined": path_of(refine) or refine is not None,
        "preset": preset,
        "settings": asdict(chosen),
        "seed": chosen.seed,
        "backend": backend.name,
        "device": backend.device,
        "threads": threads,
        "versions": versions("numpy", "numba", *(["torch"] if backend.name == "triton" else []), backend.name),
        "timings": stopwatch.timings(),
    }
    for message in report["warnings"]:
        warnings.warn(message, RegistrationWarning, stacklevel=2)
    fixed_image = inputs.fixed
    return Result(
        transform, report, gaussians, lambda: warped, lambda: warped_volume(fixed_image, grids[1], transform.inverse())
    )
