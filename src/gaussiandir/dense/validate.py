"""Validation without ground truth: deform a volume at random, register it back, and see what is left."""

import os
from typing import Any

import numpy as np

from gaussiandir.cluster.budget import parse_memory
from gaussiandir.dense.inputs import open_volume
from gaussiandir.dense.random_warp import RandomWarp, random_warp, tissue_mask
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.extras import require
from gaussiandir.geometry.blocks import Box, box_between
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.images.image_files import ImageSource, VoxelSize
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.io.result_members import write_record
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.results.input_paths import path_of
from gaussiandir.results.pictures.overlays import draw_difference, draw_overlay
from gaussiandir.results.result import Result
from gaussiandir.settings import Definition
from gaussiandir.version import __version__

FORMAT_VERSION = 1
VALIDATION_FILES = SCORES, OVERLAY, DIFFERENCE = (
    "validation.json",
    "validation_overlay.png",
    "validation_difference.png",
)
_WARP = Definition(float, 3.0, "Mean motion of the tissue", "voxels", (0.1, 100))
_BYTES_PER_VOXEL = 256


def validate_dense(
    volume: ImageSource,
    out: str | os.PathLike[str] | None = None,
    *,
    warp: float | str = 3.0,
    model: str | os.PathLike[str] | None = None,
    voxel_size: VoxelSize | None = None,
    memory: str | int = "4GiB",
    overwrite: bool = False,
    identifiers: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Move the tissue by `warp` voxels on average, and score the registration that should undo it.

    Of a volume too large for `memory`, the middle is used, and the scores' "crop" says which voxels.
    With `out`, the scores and two pictures are saved there; the volume's path only with `identifiers`.
    """
    require("dense", "Validating the dense network")
    from gaussiandir.dense.register import register_dense

    chosen, voxels, budget = DenseSettings().updated(settings), _WARP.checked("warp", warp), parse_memory(memory)
    if out is not None:
        check_writable_folder(out, overwrite=overwrite, owned=VALIDATION_FILES)
    whole = Progress(progress, cancel)
    whole.part(0, 0.1, "Deforming the volume")
    source = open_volume(volume, "volume", voxel_size, budget // 2)
    crop = middle_box(source.grid.shape, budget // _BYTES_PER_VOXEL)
    fixed = source.read(crop)
    truth = random_warp(fixed.grid, tissue_mask(fixed), voxels, seed=chosen.seed)
    moving = truth.deformed(fixed)

    def registering(fraction: float, stage: str) -> None:
        if fraction < 1:
            whole.part(0.1 + 0.7 * fraction, 0.8, stage)

    images = image_of(fixed), image_of(moving)
    result = register_dense(*images, model=model, memory=budget, progress=registering, cancel=cancel, **settings)
    scoring = whole.part(0.8, 1, "Scoring and drawing")
    errors = true_errors(truth, fixed, moving, result, chosen)
    scores = {
        "format_version": FORMAT_VERSION,
        "gaussiandir": __version__,
        "volume": path_of(volume),
        "crop": None if fixed.grid.shape == source.grid.shape else _described(crop),
        "warp": {"voxels": voxels, "sigma": truth.sigma, "seed": chosen.seed},
        "error": errors,
        "share_left": errors["after"]["mean"] / errors["before"]["mean"],
        **{name: result.report[name] for name in ("intensity", "jacobian", "status", "warnings")},
        "registration": {"model": result.facts.model, "settings": result.facts.settings},
    }
    scoring.reach(0.5)
    if out is not None:
        with whole_folder(out, overwrite=overwrite, owned=VALIDATION_FILES) as staging:
            after = volume_of(result.warped)
            draw_overlay(fixed, moving, after, staging / OVERLAY)
            draw_difference(fixed, moving, after, staging / DIFFERENCE)
            write_record(scores if identifiers else scores | {"volume": None}, staging / SCORES)
    if progress is not None:
        progress(1.0, scoring.stage)
    return scores


def true_errors(
    truth: RandomWarp, fixed: Volume, moving: Volume, result: Result, settings: DenseSettings
) -> dict[str, dict[str, float]]:
    """The tissue's distance from its true place, in voxels: before, after the pre-alignment alone, and after."""
    from gaussiandir.dense.levels import small_copy
    from gaussiandir.dense.prealign import SmallPair

    points = truth.points
    found = {"before": points, "prealigned": points, "after": result.fixed_to_moving(points)}
    if settings.prealign != "none":
        found["prealigned"] = (
            SmallPair(small_copy(fixed), small_copy(moving), settings).aligned(Progress()).map_points(points)
        )
    errors = {stage: truth.errors(places) for stage, places in found.items()}
    return {
        stage: {"mean": float(each.mean()), "p95": float(np.percentile(each, 95)), "max": float(each.max())}
        for stage, each in errors.items()
    }


def middle_box(shape: tuple[int, ...], most_voxels: int) -> Box:
    """The middle of a shape, with its longest sides cut until it holds no more than `most_voxels`."""
    sides = np.array(shape)
    while sides.prod(dtype=float) > most_voxels:
        sides = np.minimum(sides, sides.max() - 1)
    start = (np.array(shape) - sides) // 2
    return box_between(start, start + sides)


def _described(box: Box) -> dict[str, list[int]]:
    """In ITK's terms and order."""
    return {"index": [side.start for side in box[::-1]], "size": [side.stop - side.start for side in box[::-1]]}
