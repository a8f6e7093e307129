"""Registering two images, from the files to the result."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.compiled.offload import offloading_to
from gaussiandir.errors import InputError
from gaussiandir.gaussian import engine
from gaussiandir.gaussian.backends.choice import choose_backend
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.plan import finest_resolution
from gaussiandir.gaussian.preparation import Input, prepare
from gaussiandir.gaussian.survey.survey import survey
from gaussiandir.gaussian.survey.tags import Tags
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import apply
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.images.image_files import ImageSource, VoxelSize
from gaussiandir.io.images.picture_files import is_colour_slice, is_picture
from gaussiandir.io.result_members import PICTURES_KIND
from gaussiandir.io.settings_file import SettingsSource, configured, used_settings
from gaussiandir.io.transforms import TransformChain, TransformSource
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback, Stopwatch
from gaussiandir.registration.assessment import assess, described_choices
from gaussiandir.registration.compiling import compiling_side_by_side
from gaussiandir.registration.focus import Focus
from gaussiandir.registration.focus_fit import confined_fit, without_organs
from gaussiandir.registration.guidance import (
    GuidanceSource,
    ResultToRefine,
    failed_starts,
    missed_guidance,
    points_and_structures,
    read_guidance,
)
from gaussiandir.registration.initial import InitialTransform
from gaussiandir.registration.inputs import Inputs, read_inputs, sized_inputs
from gaussiandir.results.control_points import ControlPoints
from gaussiandir.results.dicom.series import patient_warning, series_behind, survey_tags
from gaussiandir.results.input_paths import path_of
from gaussiandir.results.landmarks import both_or_neither
from gaussiandir.results.medium import Medium
from gaussiandir.results.registered_scans import as_told
from gaussiandir.results.report import ROLES, Report, ScanRecord, describe_scan, described_linear_part, versions
from gaussiandir.results.result import Result, warn_of
from gaussiandir.results.warp import warped_content
from gaussiandir.settings import Settings

if TYPE_CHECKING:
    from gaussiandir.registration.drawings import DrawnScans, Names
    from gaussiandir.registration.pictures import PicturePair
    from gaussiandir.registration.structures import GuidingStructures


@dataclass(frozen=True)
class Arguments:
    """The arguments of `register`, with the settings joined."""

    fixed: ImageSource
    moving: ImageSource
    preset: str | None
    settings: Settings
    fixed_mask: ImageSource | None = None
    moving_mask: ImageSource | None = None
    initial_transform: TransformChain | None = None
    fixed_guidance: GuidanceSource | None = None
    moving_guidance: GuidanceSource | None = None
    earlier: ResultToRefine | None = None
    # Of a sequence: the fields of the phase before, and the phase least like the fixed one.
    start_fields: Mapping[str, GaussianField] = field(default_factory=dict)
    farthest: Volume | None = None
    series: tuple[Series | None, Series | None] | None = None  # behind images that have been read already
    guiding_structures: "Names | None" = None
    focus: Focus = field(default_factory=Focus)


def _control_points(fit: engine.Fit, affine: np.ndarray) -> ControlPoints:
    columns = [(np.empty((0, 3)), np.empty((0, 3)), np.empty((0, 3, 3)), np.empty((0, 3, 3)))]
    for part, own in zip(fit.parts, fit.fields, strict=False):
        each, to_world = own.gaussians, frame_to_world(part.fixed.image.grid) / [*own.stretch, 1]
        linear = to_world[:3, :3]
        turned = linear @ each.rotations @ np.linalg.inv(linear)
        columns.append((apply(to_world, each.centres), each.translations @ linear.T, linear @ each.axes, turned))
    centres, translations, axes, rotations = map(np.concatenate, zip(*columns, strict=True))
    parts = np.repeat([part.name for part in fit.parts], [len(own.gaussians) for own in fit.fields] or 0)
    return ControlPoints(centres, np.cbrt(np.abs(np.linalg.det(axes))), translations, parts, affine, axes, rotations)


def _described(
    image: ImageSource, series: Series | None, mask: ImageSource | None, guidance: list[Any], scan: Volume
) -> dict[str, Any]:
    named = {"series": series.key} if series else {}
    return describe_scan(image, scan.grid, scan, mask=path_of(mask), guidance=guidance, **named)


def _named(start: TransformChain | None) -> list[str | None] | str | bool:
    paths = [path_of(each) for each in start] if isinstance(start, list | tuple) else [path_of(start)]
    return paths if len(paths) > 1 else paths[0] or start is not None


def pictures_of(fixed: ImageSource, moving: ImageSource) -> "PicturePair | None":
    """None for two scans."""
    if not any(is_picture(source) or is_colour_slice(source) for source in (fixed, moving)):
        return None
    from gaussiandir.registration.pictures import PicturePair  # It loads Pillow, which scans do without.

    return PicturePair.of(fixed, moving)


def register(
    fixed: ImageSource,
    moving: ImageSource,
    *,
    preset: str | None = None,
    settings: SettingsSource | None = None,
    fixed_mask: ImageSource | None = None,
    moving_mask: ImageSource | None = None,
    initial_transform: TransformChain | None = None,
    fixed_guidance: GuidanceSource | None = None,
    moving_guidance: GuidanceSource | None = None,
    guiding_structures: "Names | None" = None,
    refine: Result | TransformSource | ResultToRefine | None = None,
    focus: ImageSource | None = None,
    focus_structures: "Names | None" = None,
    focus_margin: float | None = None,
    focus_box: Sequence[float] | str | None = None,
    focus_bone: bool = False,
    focus_scan: str | None = None,
    voxel_size: VoxelSize | None = None,
    fixed_voxel_size: VoxelSize | None = None,
    moving_voxel_size: VoxelSize | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **changes: Any,
) -> Result:
    """Find the transform from `fixed` points to `moving` points. Images are paths or SimpleITK images.

    Pictures (PNG, JPEG, TIFF without a pixel size, and 2D images in colour) are registered in pixels; x is the column.
    What is not set is chosen from the images. `transform="rigid"` or `"affine"` stops after the linear stage.
    `settings` (a file, a dict or a `Settings`) overrides the preset, and keywords such as `steps=400` override both.
    `initial_transform` (an ITK file or object, a displacement field's file, or a list that fixed points pass through
    in turn) is where the fit starts; the result includes it.
    `fixed_guidance` and `moving_guidance` are what the transform has to carry: points (files or arrays), structures (a
    label map, a .seg.nrrd, a DICOM SEG or an RTSTRUCT), or a list of both. `guiding_structures` chooses among those.
    `refine` (a result, its folder or a transform) is kept, and fitted again around that guidance only.
    A linear fit is confined to what these have in common: `focus` (a Slicer ROI's file, or a file of structures with
    `focus_structures` and `focus_margin`), `focus_box` (two opposite corners in LPS) and `focus_bone`.
    `focus_scan="moving"` says that the region was drawn on the moving scan.
    `voxel_size` is that of TIFF or OME-Zarr, in micrometres; `fixed_voxel_size` and `moving_voxel_size` are one side's.
    `progress(fraction, stage)` is called as the work goes on. Once `cancel()` is true, `Cancelled` is raised.
    Bad input raises `InputError`; a result that should not be trusted comes with a `RegistrationWarning`.
    """
    earlier = None if refine is None else ResultToRefine.of(refine, initial_transform, fixed_guidance, moving_guidance)
    if earlier and earlier.report and preset is None and settings is None:
        settings = {"preset": Report(earlier.report).preset, **used_settings(earlier.report), "transform": "deformable"}
    preset, chosen = configured(preset, settings, changes)
    if earlier and chosen.transform != "deformable":
        raise InputError(f"A refinement bends the result, so it cannot be {chosen.transform}. Make it deformable.")
    region = Focus(focus, focus_structures, focus_margin, focus_box, focus_bone, focus_scan)
    region.check(chosen.transform)
    sizes = {"voxel_size": voxel_size, "fixed_voxel_size": fixed_voxel_size, "moving_voxel_size": moving_voxel_size}
    fixed, moving, fixed_mask, moving_mask = sized_inputs((fixed, moving), (fixed_mask, moving_mask), **sizes)
    if earlier and earlier.report:
        fixed, moving = map(as_told, (fixed, moving), Report(earlier.report).scans)
    given = fixed_mask, moving_mask, initial_transform, fixed_guidance, moving_guidance
    request = Arguments(fixed, moving, preset, chosen, *given, earlier)
    result, _ = registered(replace(request, guiding_structures=guiding_structures, focus=region), progress, cancel)
    result.facts.refined = path_of(refine.transform if isinstance(refine, ResultToRefine) else refine) or bool(earlier)
    warn_of(result.warnings)
    return result


def _sorted_guidance(request: Arguments) -> tuple[tuple[Any, Any], tuple[Any, Any] | None]:
    """Both scans' points, and their structures if there are any."""
    fixed, moving = map(points_and_structures, (request.fixed_guidance, request.moving_guidance), ROLES)
    if not both_or_neither(fixed[1], moving[1], "guiding structures"):
        if request.guiding_structures is not None:
            raise InputError(
                "`guiding_structures` chooses among structures. Give those with `fixed_guidance` and `moving_guidance`."
            )
        return (fixed[0], moving[0]), None
    if request.focus:
        raise InputError("Guiding structures and a region to fit in would each decide the pose. Leave one of them out.")
    return (fixed[0], moving[0]), (fixed[1], moving[1])


def _drawn_scans(
    request: Arguments, inputs: Inputs, series: tuple[Series | None, Series | None], medium: Medium | None
) -> "DrawnScans":
    from gaussiandir.registration.drawings import DrawnScans  # It loads SciPy, which a plain registration does without.

    fixed, moving = describe_scan(request.fixed, inputs.fixed.grid), describe_scan(request.moving, inputs.moving.grid)
    return DrawnScans((ScanRecord(fixed, "fixed"), ScanRecord(moving, "moving")), series, medium or Medium())


def _guiding_structures(
    request: Arguments, sources: Sequence[ImageSource], inputs: Inputs, tags: Sequence[Tags], scans: "DrawnScans"
) -> "GuidingStructures":
    from gaussiandir.registration.structures import GuidingStructures

    settings = request.settings
    resolution, is_whole = finest_resolution(settings, inputs.fixed.grid), settings.field_of_view == "whole"
    surveys = (  # Where each scan lies by itself, whatever the initial transform.
        survey(inputs.fixed, None, tags[0], resolution, settings.fixed_modality, is_whole),
        survey(inputs.moving, None, tags[1], resolution, settings.moving_modality, is_whole),
    )
    return GuidingStructures.read(sources, request.guiding_structures, scans, surveys)


def registered(
    request: Arguments, progress: ProgressCallback | None, cancel: CancelCallback | None
) -> tuple[Result, dict[str, GaussianField]]:
    """The result, and each part's field."""
    settings, earlier = request.settings, request.earlier
    points, drawings = _sorted_guidance(request)
    fallbacks: list[str] = []
    backend, stopwatch = choose_backend(settings, fallbacks.append), Stopwatch(progress, cancel)
    whole = Progress(stopwatch, cancel)
    with (
        limited_threads(settings.threads) as threads,
        compiling_side_by_side(threads, stopwatch.announce_compiling),
        offloading_to(backend),
    ):
        whole.part(0, 0.05, "Reading the images")
        masks = request.fixed_mask, request.moving_mask
        if pictures := pictures_of(request.fixed, request.moving):
            inputs, (fixed, moving) = pictures.compared(masks), pictures.shown
        else:
            inputs = read_inputs(request.fixed, request.moving, *masks)
            fixed, moving = inputs.fixed, inputs.moving
        unit, medium = (pictures.unit, pictures.medium) if pictures else ("mm", None)
        grids = inputs.fixed.grid, inputs.moving.grid
        scans = request.series or (
            series_behind(request.fixed, "fixed image"),
            series_behind(request.moving, "moving image"),
        )
        tags = [Tags(is_picture=True)] * 2 if pictures else [survey_tags(scans[0]), survey_tags(scans[1], scans[0])]
        if earlier:
            earlier.check_scans(fixed, moving)
        pairs = read_guidance(*points, grids, earlier.report if earlier else None, unit)
        structures = region = None
        if drawings:
            drawn = _drawn_scans(request, inputs, scans, medium)
            structures = _guiding_structures(request, drawings, inputs, tags, drawn)
        elif request.focus:
            region = request.focus.region(_drawn_scans(request, inputs, scans, medium))
        start = earlier.transform if earlier else request.initial_transform
        initial = None if start is None else InitialTransform(start, grids[0].dimension, settings.transform)
        placed = initial.applied(inputs) if initial else inputs
        guides = replace(initial.undone(pairs), local=bool(earlier)) if pairs and initial else pairs
        only_bends = earlier is not None and points[0] is None  # There is no new point to fit the images around.
        guides = None if only_bends else guides
        planned = replace(settings, prealign="none", discrete_search="off") if earlier else settings
        preparing = partial(
            prepare,
            Input(placed.fixed, placed.fixed_mask, tags[0]),
            Input(placed.moving, placed.moving_mask, tags[1]),
            without_organs(planned) if region else planned,
        )
        prepared = preparing(whole.part(0.05, 0.2, "Preparing the images"), guides, request.farthest)
        if structures and not (guides or earlier):
            centres = initial.undone(structures.centres) if initial else structures.centres
            if structures.are_apart(centres, prepared.pair.affine):
                prepared = preparing(whole.part(0.2, 0.2, "Preparing the images"), centres)
        fitted = 0.6 if structures else 0.9
        plan, fitting, poses = prepared.plan, whole.part(0.2, fitted, "Preparing the images"), None
        if region:
            mask = initial.placed(region.mask) if initial and region.mask and region.side else region.mask
            fit, poses = confined_fit(prepared, settings, region.side, mask, request.focus.bone)
        else:
            context = engine.Context(backend, fitting, guides, request.start_fields)
            fit = engine.fit(
                replace(prepared, plan=replace(plan, transform="rigid")) if only_bends else prepared, context
            )
        transform = initial.after(fit.fixed_to_moving, grids[0], plan) if initial else fit.fixed_to_moving
        steering: dict[str, Any] = {"focus": region.record} if region else {}
        if structures:
            following = whole.part(fitted, 0.9, "Following the structures")
            transform, steering["structure_guidance"] = structures.followed(transform, pairs, plan, following)
            fit = replace(fit, fixed_to_moving=initial.taken_from(transform, grids[0], plan) if initial else transform)
        whole.part(0.9, 0.95, "Checking the result")
        cautions = missed_guidance(pairs, transform, grids[1], unit) if pairs else []
        cautions += structures.missed(steering["structure_guidance"], transform.is_linear, unit) if structures else []
        cautions += earlier.cautions if earlier else failed_starts(start)
        measured = assess(prepared, fit, transform, cautions, unit=unit, focus=poses)
        gaussians, choices = _control_points(fit, transform.affine), described_choices(prepared, fit, unit)
        fields = {part.name: own for part, own in zip(fit.parts, fit.fields, strict=False)}
        del fit, placed, prepared, preparing
        whole.part(0.95, 1, "Warping the image")
        warp = pictures.warped if pictures else partial(warped_content, must_overlap=False, backend=backend)
        warped = warp(moving, grids[0], transform)
        whole.part(1, 1, "Done")
    guidance = (pairs.fixed.tolist(), pairs.moving.tolist()) if pairs else ([], [])
    used = asdict(plan) | (
        {"prealign": settings.prealign, "discrete_search": settings.discrete_search} if earlier else {}
    )
    report = Report.of(
        "gaussian",
        _described(request.fixed, scans[0], request.fixed_mask, guidance[0], fixed),
        _described(request.moving, scans[1], request.moving_mask, guidance[1], moving),
        **measured,
        **steering,
        choices=choices,
        linear=described_linear_part(transform, grids[0]),
        gaussians=len(gaussians),
        initial_transform=_named(request.initial_transform),
        refined=False,
        preset=request.preset,
        settings=used,
        backend=backend.name,
        device=backend.device,
        threads=threads,
        versions=versions("numpy", "numba", *(["torch"] if backend.name == "triton" else []), backend.name),
        timings=stopwatch.timings(),
    )
    notes = structures.notes if structures else region.notes if region else []
    advice = pictures.advice() if pictures and report.status != "ok" else []
    report.warnings = [*patient_warning(*scans), *inputs.notes, *advice, *report.warnings, *notes, *fallbacks]
    if structures:
        for side, record in enumerate(report.scans):
            record.guiding_footprints = structures.footprints(side)
            record.guiding_structures = [each["name"] for each in record.guiding_footprints]
    if earlier:
        earlier.hand_down(report)
    if pictures:
        report.kind, report.unit = PICTURES_KIND, unit
    if warped.content.kind == "labels":
        report.scan("moving").content = "labels"
    warped_back = partial(pictures.warped if pictures else warped_content, fixed, grids[1], transform.inverse())
    return Result(transform, report.entries, gaussians, lambda: warped, warped_back, medium=medium), fields
