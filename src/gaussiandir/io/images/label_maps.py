"""Telling a label map from an image by its values: whole numbers, in flat regions that meet in steps."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.geometry.blocks import BlockVolume, box_between, boxes, ends

_BOX_IN_MEMORY, _BOX_ON_DISK = (24, 48, 48), 128
_ENOUGH_BOXES, _ENOUGH_STEPS, _STEPS_KEPT = 8, 100_000, 30_000
_WHOLE_WITHIN = 0.01  # A NIfTI's scaling can leave labels slightly off.
_LEAST_HU, _AIR = -3100, -500  # Below these, a value such as -9999 stands for no data.
_FEW_VALUES, _LEAST_STAIRS = 8, 32
# Real label maps have 0.7 to 0.99, and real scans under 0.15.
_LEAST_FLATNESS = 0.45
_MOST_NEIGHBOURS = 20  # Regions that fill a space touch about 15 others each.


@dataclass(frozen=True)
class _Steps:
    """The places where a voxel differs from the next."""

    count: int
    flat_sides: int  # of two each: those where the voxel beyond has the same value
    pairs: np.ndarray  # the two values of some of them, shaped (2, n)


def holds_labels(*volumes: BlockVolume, stated: bool = False) -> bool:
    """From boxes taken at random, until enough has been seen. If a header has `stated` it, whole numbers will do.

    Several `volumes` are the time points of one image.
    """
    shape, found = volumes[0].grid.shape, list[_Steps]()
    if stated and volumes[0].voxels.dtype.kind != "f":
        return True
    pieces = boxes(shape, _BOX_IN_MEMORY if isinstance(volumes[0].voxels, np.ndarray) else _BOX_ON_DISK)
    for number in np.random.default_rng(0).permutation(len(volumes) * len(pieces)):
        start, stop = ends(pieces[number % len(pieces)])
        values = volumes[number // len(pieces)].read(box_between(start, np.minimum(stop + 1, shape))).array
        if values.dtype.kind == "f":
            values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
            if np.abs(values - np.rint(values)).max() > _WHOLE_WITHIN:
                return False
            values = np.rint(values)
        if _LEAST_HU <= (lowest := values.min()) <= _AIR and not stated:  # a CT, however clean
            return False
        if lowest != values.max() and (steps := _steps_in(_one_number_each(values))).count:
            found.append(steps)
        if len(found) >= _ENOUGH_BOXES and sum(steps.count for steps in found) >= _ENOUGH_STEPS:
            break
    return stated or (bool(found) and _are_borders(found))


def _one_number_each(values: np.ndarray) -> np.ndarray:
    """A colour, or a voxel's layers, as one number."""
    return (
        values if values.ndim == 3 else values @ 257.0 ** np.linspace(0, min(values.shape[3] - 1, 5), values.shape[3])
    )


def _steps_in(values: np.ndarray) -> _Steps:
    flat_sides, pairs = 0, []
    for axis in range(3):
        lines = np.moveaxis(values, axis, 0)
        differs = lines[1:] != lines[:-1]
        count = np.count_nonzero(differs)
        flat_sides += 2 * int(count - np.count_nonzero(differs[1:] & differs[:-1]))
        pairs.append(np.stack([lines[:-1][differs], lines[1:][differs]]))
    joined = np.hstack(pairs)
    return _Steps(joined.shape[1], flat_sides, joined[:, :: joined.shape[1] // _STEPS_KEPT + 1].copy())


def _are_borders(found: list[_Steps]) -> bool:
    pairs = np.hstack([steps.pairs for steps in found])
    if sum(steps.flat_sides for steps in found) < 2 * _LEAST_FLATNESS * sum(steps.count for steps in found):
        return len(np.unique(pairs[:, :: pairs.shape[1] // _STEPS_KEPT + 1])) <= _FEW_VALUES
    values, ranks = np.unique(pairs, return_inverse=True)
    if len(values) <= _FEW_VALUES:
        return True
    low, high = np.sort(ranks.reshape(2, -1), axis=0)
    # Something smooth that was rounded climbs from each value to the next.
    is_staircase = len(values) > _LEAST_STAIRS and np.mean(values[high] - values[low] == 1) > 0.6
    # In a scan whose voxels were repeated, each value meets many others, and those are near it.
    neighbours = 2 * len(np.unique(low * len(values) + high)) / len(values)
    is_enlarged = neighbours > _MOST_NEIGHBOURS and np.median(high - low) < len(values) / 8
    return not (is_staircase or is_enlarged)
