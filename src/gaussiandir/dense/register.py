"""Registering two volumes of any size tile by tile, from the files to the result."""

import math
import os
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaussiandir.cluster.budget import check_disk, parse_memory
from gaussiandir.cluster.job import ResumableJob, held_bytes, open_job
from gaussiandir.cluster.watched_input import WatchedVoxels
from gaussiandir.cluster.workers import CredentialFile, chosen_scheduler, open_workers
from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.dense.finish import FinishedJob, written_outputs
from gaussiandir.dense.gaussian_refiner import GaussianRefiner
from gaussiandir.dense.guard import GatedField, kept_share, open_gates
from gaussiandir.dense.inputs import identity_of, open_pair
from gaussiandir.dense.levels import Levels, built_levels
from gaussiandir.dense.plan import PROCESS_BYTES, TilePlan, disk_bytes, planned
from gaussiandir.dense.prealign import SmallPair, stored_prealignment
from gaussiandir.dense.refine import Refiner, refined
from gaussiandir.dense.settings import GAUSSIAN, DenseSettings
from gaussiandir.errors import InputError
from gaussiandir.extras import require
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.atomic import check_writable_folder, sync, sync_tree
from gaussiandir.io.grid_record import describe_grid
from gaussiandir.io.images.image_files import ImageSource, VoxelSize
from gaussiandir.io.images.voxel_sizes import with_voxel_size
from gaussiandir.io.result_members import LARGE_FOLDERS, PICTURES, PREVIEW, RESULT_FILES
from gaussiandir.io.scratch import scratch_folder
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback, Stopwatch
from gaussiandir.registration.compiling import compiling_side_by_side
from gaussiandir.results.dicom.series import patient_warning, series_behind
from gaussiandir.results.input_paths import path_of
from gaussiandir.results.report import Report, describe_scan, versions
from gaussiandir.results.result import Result, warn_of
from gaussiandir.settings import AUTOMATIC

if TYPE_CHECKING:
    from gaussiandir.dense.network.model_file import ModelSource


def chosen_refiner(model: "ModelSource", settings: DenseSettings, *, is_remote: bool = False) -> Refiner:
    """The Gaussian engine, unless the model or a setting asks for a part of the paper's pipeline."""
    model = None if model == AUTOMATIC else model
    if model == GAUSSIAN or (model is None and (settings.prealign, settings.tiling) == (GAUSSIAN, "seamless")):
        if settings.tiling == "overlap":
            raise InputError("Overlapping patches are for networks. Choose one as the `model`, or leave `tiling` out.")
        return GaussianRefiner(settings)
    require("dense", "The dense network")
    from gaussiandir.dense.network_refiner import NetworkRefiner  # It loads torch, which takes seconds.

    return NetworkRefiner(model, settings, is_remote=is_remote)


def _run(
    job: ResumableJob,
    sources: list[BlockVolume],
    refiner: Refiner,
    plan: TilePlan,
    settings: DenseSettings,
    whole: Progress,
) -> FinishedJob:
    """A source that is copied to disk then leaves the list, and the memory."""
    job.workers.start()
    fixed = built_levels(job, "fixed", sources.pop(0), whole.part(0, 0.03, "Reading the images"))
    moving = built_levels(job, "moving", sources.pop(0), whole.part(0.03, 0.06, "Reading the images"))
    copies = SmallPair(fixed.volumes[-1].read(), moving.volumes[-1].read(), settings)
    start = stored_prealignment(job, fixed, copies, whole.part(0.06, 0.15, "Aligning a small copy"))
    first_tile = tuple(job.once("tile", lambda: plan.tile))  # With it, no finished tile has to be redone.
    if settings.tile is None and plan.bytes_for(first_tile, fixed.volumes[0].grid.shape) <= plan.task_bytes:
        plan = replace(plan, tile=first_tile)
    found = refined(job, fixed, moving, start, refiner, plan, whole.part(0.15, 0.6, refiner.stage))
    field = GatedField.of(start, found.residual, found.levels)
    gates = field.closed_gates()
    if found.passes:
        compared = fixed.scaled(fixed.volumes[0]), moving.scaled(moving.like(fixed.volumes[0].grid, start.affine))
        gates = open_gates(
            job, field, compared if refiner.may_worsen else None, whole.part(0.6, 0.75, "Checking each region")
        )
    outputs = written_outputs(
        job, field, gates, fixed, moving, plan.is_large, whole.part(0.75, 0.96, "Warping the image")
    )
    job.workers.close()
    if refiner.file and not found.passes:
        outputs.cautions.append(
            "The contrasts differ, so the network did not run, and the result is only the pre-alignment. Choose the "
            "`model` gaussian."
        )
    whole.part(0.96, 1, "Checking the result")
    tiles = {"passes": found.passes, "tile": list(plan.tile[::-1]), "kept_share": kept_share(field, gates)}
    return FinishedJob(fixed, moving, copies, outputs, tiles)


def _described(source: ImageSource, grid: Grid, image: Levels, budget: int) -> dict[str, Any]:
    """Only an image that fits in memory gets a signature."""
    finest = image.volumes[0]
    fits = math.prod(finest.grid.shape) * finest.voxels.dtype.itemsize <= budget // 4
    return describe_scan(source, grid, finest.read() if fits else None)


def _sync_result(folder: Path, is_large: bool) -> None:
    """Before the work that could make it again is deleted. OME-Zarr is synced as it is finished."""
    if is_large:
        sync_tree(folder / PREVIEW)
    for path in (*(folder / name for name in (*RESULT_FILES, *PICTURES)), folder):
        if path.exists():
            sync(path)


def register_dense(
    fixed: ImageSource,
    moving: ImageSource,
    out: str | os.PathLike[str] | None = None,
    *,
    model: "ModelSource" = None,
    voxel_size: VoxelSize | None = None,
    fixed_voxel_size: VoxelSize | None = None,
    moving_voxel_size: VoxelSize | None = None,
    memory: str | int = "4GiB",
    scheduler: str | None = None,
    tls_ca_file: CredentialFile = None,
    tls_cert: CredentialFile = None,
    tls_key: CredentialFile = None,
    overwrite: bool = False,
    identifiers: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **changes: Any,
) -> Result:
    """Find the transform from `fixed` points to `moving` points, tile by tile, and save it in `out`.

    Images are as for `register`, or TIFF stacks, folders of slices or OME-Zarr, of `voxel_size` micrometres if they
    state none. `model` refines the tiles: "gaussian", "dense" for the network, "voxelmorph" for its baseline, or a
    trained file. Keywords such as `prealign="affine"` are the settings. Without a model it is the Gaussian engine, or
    the network if `prealign` or `tiling` asks for a part of the paper's pipeline.
    Large jobs run on a local Dask cluster within `memory`, or on the one at `scheduler`, with the
    `tls_` files if it asks for them; they need `out`, where the same call resumes after a kill. Progress, cancelling,
    errors and warnings are as for `register`. The images' paths are stored only with `identifiers`.
    """
    settings, budget = DenseSettings().updated(changes), parse_memory(memory)
    cluster = chosen_scheduler(scheduler, tls_ca_file, tls_cert, tls_key)
    refiner = chosen_refiner(model, settings, is_remote=scheduler is not None)
    stopwatch = Stopwatch(progress, cancel)
    whole = Progress(stopwatch, cancel)
    whole.part(0, 0, "Reading the images")
    fixed = with_voxel_size(fixed, voxel_size if fixed_voxel_size is None else fixed_voxel_size)
    moving = with_voxel_size(moving, voxel_size if moving_voxel_size is None else moving_voxel_size)
    inputs = [Path(path) for source in (fixed, moving, refiner.file) if (path := path_of(source))]
    if out is not None:
        check_writable_folder(out, overwrite=overwrite, owned=(*RESULT_FILES, *PICTURES), inputs=inputs)
    with ExitStack() as stack:
        threads = stack.enter_context(limited_threads(settings.threads))
        stack.enter_context(compiling_side_by_side(threads, stopwatch.announce_compiling))
        sources = open_pair(fixed, moving, None, max(budget - PROCESS_BYTES, budget // 2))
        grids = [source.grid for source in sources]
        cores = min(threads, 2) if refiner.device == "cuda" else threads
        plan = planned(sources[0].grid.shape, refiner.needs, settings, budget, cores, remote=scheduler is not None)
        if out is None and (plan.is_large or scheduler):
            raise InputError("A large result, or a cluster's work, is written to disk. Give `out`, a folder for it.")
        folder = stack.enter_context(scratch_folder()) if out is None else Path(out)
        if plan.is_large:
            check_writable_folder(folder, overwrite=overwrite, owned=(*RESULT_FILES, *LARGE_FOLDERS), inputs=inputs)
        check_disk(folder, disk_bytes(sources[0], sources[1], plan) - held_bytes(folder))
        recipe = {
            "images": [*map(identity_of, sources), [*map(describe_grid, grids)]],
            "model": refiner.model["checksum"],
            "settings": [settings.prealign, settings.seed, settings.passes, plan.patch],
            "tile": plan.tile if refiner.needs.most_voxels else None,
        }
        each = max(threads // max(plan.workers, 1), 1)
        temporary = folder if out is None else None
        workers = stack.enter_context(
            open_workers(
                scheduler=cluster, count=plan.workers, threads=each, memory=plan.task_bytes, temporary=temporary
            )
        )
        on_disk = [source.voxels for source in sources if isinstance(source.voxels, WatchedVoxels)]
        checking = replace(whole, end=0, stage="Checking the earlier work")
        job = stack.enter_context(open_job(folder, recipe, workers, on_disk, checking))
        finished = _run(job, sources, refiner, plan, settings, whole)
        report = Report.of(
            "dense",
            _described(fixed, grids[0], finished.fixed, budget),
            _described(moving, grids[1], finished.moving, budget),
            **finished.assessed(),
            model=refiner.model,
            settings=asdict(settings),
            workers="scheduler" if scheduler else plan.workers,
            resumed_tasks=job.resumed,
            backend=refiner.backend,
            device=refiner.device,
            threads=threads,
            versions=versions("numpy", "numba", *refiner.libraries),
        )
        if finished.outputs.labels:
            report.scan("moving").content = "labels"
        report.warnings += patient_warning(series_behind(fixed, "fixed image"), series_behind(moving, "moving image"))
        whole.part(0.98, 1, "Saving")
        report.timings = stopwatch.timings()
        if plan.is_large:
            result = finished.stored(report, folder, overwrite=overwrite, identifiers=identifiers)
        else:
            result = finished.in_memory(report)
            if out is not None:
                result.save(out, overwrite=overwrite, identifiers=identifiers)
        if out is not None:
            _sync_result(folder, plan.is_large)
    replace(whole, cancel=None).part(1, 1, "Done")
    warn_of(report.warnings)
    return result
