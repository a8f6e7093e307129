"""The last of the linear stage: the winning pose, refined on sharp images by the similarity that was chosen."""

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.backends.interface import MUTUAL_INFORMATION
from gaussiandir.gaussian.intensities import coarsened_scan
from gaussiandir.gaussian.linear.information import most_informative
from gaussiandir.gaussian.linear.refinement import Windows
from gaussiandir.gaussian.plan import typical_extent
from gaussiandir.gaussian.sampling import draw_samples


def polished(part: Part, affine: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(part.plan.seed)
    plan, size = part.plan, typical_extent(part.fixed.image.grid)
    # A field makes up for a rough pose, but a linear result has only this.
    is_last, rigid = plan.transform != "deformable", plan.prealign == "rigid"
    blur = size / (160 if is_last else 75)
    fixed, moving = coarsened_scan(part.fixed, blur).image, coarsened_scan(part.moving, blur)
    samples = draw_samples(fixed, part.region, size / (14 if is_last else 8), 8192 if is_last else 2048, random)
    if plan.measure.loss == MUTUAL_INFORMATION:
        return most_informative(Windows(samples, fixed.grid, moving), affine, rigid)
    moving = plan.measure.placed(moving, fixed.grid, affine)
    windows = Windows(plan.measure.described(samples, fixed), fixed.grid, moving, plan.measure.channels(moving.image))
    return windows.refined(affine[None], 30 if is_last else 10, rigid, 1e-4 if is_last else 5e-4)[0].affine
