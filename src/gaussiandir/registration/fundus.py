"""Telling a photograph of a fundus from other pictures, as it has a method of its own."""

import numpy as np
from scipy import ndimage

_SAMPLED_ACROSS = 192
_ROUND, _FILLS_THE_FRAME = 0.94, 0.75


def shows_fundus(pixels: np.ndarray) -> bool:
    """A fundus camera lights a disc in a dark frame, perhaps cut off straight. A crop of that disc is orange."""
    step = max(pixels.shape[:2]) // _SAMPLED_ACROSS + 1
    small = np.atleast_3d(pixels[::step, ::step]).astype(np.float32)
    level = ndimage.median_filter(small.max(axis=2), 5)
    border, top = np.sort(level[[0, 0, -1, -1], [0, -1, 0, -1]])[1], np.percentile(level, 95)
    lit = ndimage.binary_fill_holes(np.abs(level - border) > 0.08 * top)
    if small.shape[2] == 3:
        red, green, blue = np.median(small[lit] if border < 0.3 * top and lit.any() else small.reshape(-1, 3), axis=0)
        if red > 1.25 * green and green > 1.15 * blue:
            return True
    lit = ndimage.binary_opening(lit, iterations=4)  # without lettering
    if border > 0.5 * top or not lit.any():
        return False
    span, lit = min(lit.shape), lit[ndimage.find_objects(lit.astype(int))[0]]
    if len(rim := np.argwhere(lit & ~ndimage.binary_erosion(lit, border_value=1))) < 3:
        return False
    terms = np.column_stack([rim, np.ones(len(rim))])
    *twice_centre, rest = np.linalg.lstsq(terms, np.square(rim).sum(axis=1), None)[0]
    centre = np.array(twice_centre) / 2
    radius = np.sqrt(max(rest + centre @ centre, 0))
    disc = np.linalg.norm(np.moveaxis(np.indices(lit.shape), 0, -1) - centre, axis=-1) <= radius
    return bool(2 * radius > _FILLS_THE_FRAME * span and (disc & lit).sum() > _ROUND * (disc | lit).sum())
