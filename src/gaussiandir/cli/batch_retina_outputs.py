"""A result in pixels, put where the two photographs lie in the world."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gaussiandir.cli.batch_outputs import Writers, verdict, write_together
from gaussiandir.cli.batch_request import Request
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.image_files import has_image_suffix, read_grid, write_image
from gaussiandir.io.images.itk import volume_of
from gaussiandir.io.result_members import MATCHES
from gaussiandir.io.transforms import write_transform
from gaussiandir.phantoms.fundus import phantom_pair
from gaussiandir.progress import Progress
from gaussiandir.results.report import write_report
from gaussiandir.results.result import Result, geometry_of


def write_outputs(request: Request, result: Result, folder: Path | None, progress: Progress) -> None:
    geometry, report, grids = geometry_of(result), result.report, []
    for role in ("fixed", "moving"):
        path = request.inputs[f"{role}Volume"]
        grid = read_grid(path, f"{role} photograph") if has_image_suffix(path) else getattr(geometry, role)
        grids.append(replace(grid, dimension=3))
        if request.is_slicers_own(path):
            report[role]["path"] = None
    if folder is not None:
        result.save(folder, overwrite=request.overwrite, identifiers=request.identifiers)
    writers: Writers = {
        "outputTransform": lambda path: write_transform(_placed(geometry.fixed_to_moving, *grids), path),
        "outputVolume": lambda path: write_image(Volume(volume_of(result.warped).array, grids[0]), path),
        "outputMatches": result._pictures[MATCHES],
        "outputReport": partial(write_report, report, identifiers=request.identifiers),
    }
    returned = verdict(report, result.warnings) | {
        "matchCount": report["matches"],
        "seconds": report["timings"]["total"],
    }
    write_together(request, writers, returned, progress.part(0.5, 1))


def write_phantom(request: Request, progress: Progress) -> None:
    pair = phantom_pair()
    arrays = {name: getattr(pair, name) for name in ("fixed", "moving", "fixed_points", "moving_points")}
    write_together(request, {"outputPhantom": lambda path: np.savez(path, **arrays)}, {}, progress)


def _placed(in_pixels: Transform, fixed: Grid, moving: Grid) -> Transform:
    """In 3D, as Slicer reads no other. It takes the fixed slice onto the moving one, and is alike at every depth."""
    from_fixed, from_moving = (grid.matrix[:, [2, 1, 0, 3]] for grid in (fixed, moving))
    # Either side of a slice will do, and this one makes the transform no mirror.
    from_moving[:, 2] *= np.sign(np.linalg.det(from_fixed @ from_moving))
    nodes = in_pixels.field.grid
    slab = Grid((2, *nodes.shape[1:]), np.column_stack([(0, 0, 2), nodes.axes[:, 1:]]), np.append(nodes.origin[:2], -1))
    field = Volume(np.repeat(in_pixels.field.array, 2, axis=0), slab.moved(from_fixed))
    return Transform(from_moving @ in_pixels.affine @ np.linalg.inv(from_fixed), field)
