"""A large result in small, with a motion whose every value is known."""

import numpy as np
import SimpleITK as sitk
from stack_support import run_here
from support import oblique_grid

from gaussiandir.cluster.pyramid import fill_levels
from gaussiandir.dense.finish import publish, write_preview
from gaussiandir.geometry.blocks import whole
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import Transform, apply
from gaussiandir.io.grid_record import describe_grid
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.images.ome_zarr import create_multiscale
from gaussiandir.io.result_members import DIFFERENCE, FIELD, LARGE_WARPED, OVERLAY
from gaussiandir.progress import Progress
from gaussiandir.results.result import Result

FIXED = oblique_grid((18, 30, 140), (0.02, 0.012, 0.01), centre=(0.7, 0.2, 0.2))
MOVING = oblique_grid((30, 70, 130), (0.02, 0.012, 0.011), degrees=(0, 0, 0), centre=(0.7095, 0.414, 0.29))
NODES = FIXED.lattice([-16] * 3, 2, np.array(FIXED.shape) // 2 + 17)
AFFINE = np.array([[1.02, 0.05, 0, -0.1], [-0.06, 0.97, 0.02, 0.2], [0, -0.03, 1.05, 0.08], [0, 0, 0, 1]])
REPORT = {
    "format_version": 1,
    "status": "ok",
    "warnings": [],
    "fixed": describe_grid(FIXED),
    "moving": describe_grid(MOVING),
    "jacobian": {"min": 0.5, "max": 1.5, "folded_percent": 0.0},
}


def displacements():
    """Up to 14 nodes beyond the affine motion, so that a point's nodes are far from where that would put them."""
    indices = np.moveaxis(np.indices(NODES.shape), 0, -1)
    bump = np.prod(np.sin(np.pi * indices / (np.array(NODES.shape) - 1)), axis=-1, keepdims=True)
    moved = apply(AFFINE, NODES.index_to_world(indices + bump * [1, -2, 14]))
    return (moved - NODES.points()).astype(np.float32)


def itk_truth():
    """True within the nodes."""
    return sitk.DisplacementFieldTransform(image_of(Volume(displacements().astype(float), NODES)))


def small_result(**options):
    return Result(Transform.linear(AFFINE, FIXED), REPORT, None, None, **options)


def write_large_result(folder, *, overwrite=False):
    staging, warped = folder / ".unfinished/result", Volume(np.full(FIXED.shape, 7, np.uint16), FIXED)
    for name, volume in ((FIELD, Volume(displacements(), NODES)), (LARGE_WARPED, warped)):
        levels = create_multiscale(staging / name, volume.grid, volume.array.dtype, vectors=name == FIELD)
        levels[0].write(whole(volume.grid.shape), volume.array)
        fill_levels(run_here, name, levels, Progress())
    for name in (OVERLAY, DIFFERENCE):
        (staging / name).write_text("picture")
    write_preview(staging, small_result(), warped, warped)
    result = publish(staging, folder, REPORT, AFFINE, overwrite=overwrite)
    staging.rmdir()
    staging.parent.rmdir()
    return result
