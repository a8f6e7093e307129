"""Ways to show two sections in one picture. Each is scaled to 0..1, and is NaN outside its scan."""

from collections.abc import Callable

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from gaussiandir.results.pictures.sections import MAGENTA_GREEN

Blend = Callable[[np.ndarray, np.ndarray], np.ndarray]
_EDGE_COLOUR = 1.0, 0.55, 0.0
_STRONG_PERCENTILE, _PIXELS_PER_LINE = 85, 200
_LEAST_STEP = 0.12  # of the window; a fainter edge is noise


def grey(section: np.ndarray) -> np.ndarray:
    return np.dstack([np.nan_to_num(section)] * 3)


def magenta_green(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """For one contrast. Where the moving scan ends, the fixed one goes on in dim grey."""
    return MAGENTA_GREEN.blend(*np.nan_to_num(np.where(np.isnan(moving), 0.5 * fixed, [fixed, moving])))


def checkerboard(fixed: np.ndarray, moving: np.ndarray, side: int) -> np.ndarray:
    """The moving squares are tinted, so that they can be told from the fixed ones."""
    is_moving = (np.indices(fixed.shape) // side).sum(axis=0) % 2 == 1
    return np.where((is_moving & ~np.isnan(moving))[..., None], grey(moving) * [1, 0.9, 0.72], grey(fixed))


def edges_over_grey(fixed: np.ndarray, moving: np.ndarray, blur: float) -> np.ndarray:
    """The moving section's edges on the fixed one, whatever their contrasts. `blur` is in pixels."""
    picture, unseen = 0.85 * grey(fixed), np.isnan(moving)
    if unseen.all():
        return picture
    # The border goes on beyond the scan, so that its end is no edge.
    nearest = ndimage.distance_transform_edt(unseen, return_distances=False, return_indices=True)
    smooth = ndimage.gaussian_filter(moving[tuple(nearest)].astype(np.float32), blur)
    slopes = np.hypot(*np.gradient(smooth))[~unseen]
    strong = max(float(np.percentile(slopes, _STRONG_PERCENTILE)), _LEAST_STEP / (np.sqrt(2 * np.pi) * blur))
    edges = sitk.CannyEdgeDetection(sitk.GetImageFromArray(smooth), 0.6 * strong, strong, [0.1, 0.1])
    width = max(round(max(fixed.shape) / _PIXELS_PER_LINE), 1)
    picture[(ndimage.maximum_filter(sitk.GetArrayFromImage(edges), width) > 0) & ~unseen] = _EDGE_COLOUR
    return picture
