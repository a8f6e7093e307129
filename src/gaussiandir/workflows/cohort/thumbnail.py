"""A pair's small picture for the cohort's page."""

from pathlib import Path

import numpy as np

from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images import read_image
from gaussiandir.io.large_images import open_image
from gaussiandir.io.result_members import LARGE_STORAGE, PREVIEW, PREVIEW_IMAGES
from gaussiandir.quality.cohort_thumbnail import middle_plane, write_thumbnail
from gaussiandir.workflows.cohort.pair import Pair
from gaussiandir.workflows.result import Result, geometry_of, is_retina, load
from gaussiandir.workflows.warp import warped_volume


def draw_thumbnail(pair: Pair, result: Result, folder: Path, path: Path) -> None:
    if result.report.get("storage") == LARGE_STORAGE:
        result = load(folder / PREVIEW)
        fixed, moving = (read_image(folder / PREVIEW / name, "preview") for name in PREVIEW_IMAGES.values())
    elif is_retina(result.report):
        from gaussiandir.workflows.retina.evaluate import vessels_to_draw

        fixed = vessels_to_draw(geometry_of(result).fixed, "fixed", pair.inputs["fixed"])
        moving = vessels_to_draw(geometry_of(result).moving, "moving", pair.inputs["moving"])
    else:
        fixed, moving = (
            open_image(pair.inputs[role], f"{role} image", pair.method.voxel_size).read() for role in PREVIEW_IMAGES
        )
    plane, unmoved = middle_plane(fixed.grid), Transform.linear(np.eye(4), fixed.grid)
    views = (fixed, unmoved), (moving, unmoved), (moving, geometry_of(result).fixed_to_moving)
    write_thumbnail(path, *(warped_volume(volume, plane, how, must_overlap=False).array[0] for volume, how in views))
