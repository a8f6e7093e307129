"""Raw voxel values made fit to compare."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.geometry.filters import blurred, coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on

_RANGE_SAMPLES = 200_000


@dataclass(frozen=True)
class Scan:
    """A float32 image and, on the same grid, which voxels count (None for all)."""

    image: Volume
    mask: Volume | None = None


def coarsened_scan(scan: Scan, blur: float) -> Scan:
    return Scan(coarsened(scan.image, blur), scan.mask and coarsened(scan.mask, blur))


def robust_range(values: np.ndarray) -> tuple[float, float]:
    """The range of the values, without the few that are far out. Both ends are equal only if all values are."""
    flat = values.ravel()
    for some in (flat[:: len(flat) // _RANGE_SAMPLES | 1], flat):
        some = np.sort(some[np.isfinite(some)])
        if not len(some) or some[0] == some[-1]:
            continue
        low = some[len(some) // 200]
        brighter = some[np.searchsorted(some, low, "right") :]
        return (
            (float(low), float(brighter[len(brighter) * 199 // 200])) if len(brighter) else (float(some[0]), float(low))
        )
    return 0.0, 0.0


def windowed(image: Volume, low: float, high: float) -> Volume:
    """Values from `low` to `high` scaled to 0..1, and the rest clipped."""
    scaled = image.array - np.float32(low)
    scaled *= np.float32(1 / (high - low))
    return Volume(np.clip(scaled, 0, 1, out=scaled), image.grid)


def sharpened(image: Volume, strength: float) -> Volume:
    if not strength:
        return image
    detail = blurred(image, 0.7 * image.grid.spacing).array
    detail *= np.float32(-strength)
    detail += np.float32(1 + strength) * image.array
    return Volume(detail, image.grid)


def _without_gaps(image: Volume) -> Scan:
    """Voxels that are not finite take their neighbours' mean; deep inside a gap they are masked out."""
    array = np.asarray(image.array, np.float32)
    if image.array.dtype.kind != "f" or (known := np.isfinite(array)).all():
        return Scan(Volume(array, image.grid))
    share = blurred(Volume(known, image.grid), image.grid.spacing).array
    nearby = blurred(Volume(np.where(known, array, 0), image.grid), image.grid.spacing).array
    filled = np.where(known, array, np.where(share > 0, nearby / np.maximum(share, 1e-20), array[known].min()))
    usable = known | (share > 0.5)
    return Scan(Volume(filled, image.grid), None if usable.all() else Volume(usable, image.grid))


def prepared(image: Volume, mask: Volume | None, resolution: float) -> Scan:
    """A finite float32 image with voxels merged up to the resolution, and the mask on its grid."""
    scan = _without_gaps(image)
    grid = image.grid
    steps = np.clip(
        (resolution / grid.spacing).astype(int),
        1,
        np.maximum(np.array(grid.shape) // 16, 1),
    )
    working = blurred(scan.image, np.where(steps > 1, 0.4 * steps * grid.spacing, 0), steps)
    masks = [mask_on(each, working.grid) for each in (scan.mask, mask) if each is not None]
    return Scan(working, Volume(np.logical_and.reduce(masks), working.grid) if masks else None)
