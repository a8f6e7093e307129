"""Reading a user's guidance points, and checking that a result follows them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.workflows.point_pairs import PointSource, both_or_neither, read_pairs

_MOST_PAIRS = 500


def _in_space(points: np.ndarray) -> np.ndarray:
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])


def read_guidance(
    fixed: PointSource | None, moving: PointSource | None, grids: tuple[Grid, Grid], earlier: Mapping[str, Any] | None
) -> PointPairs | None:
    """`earlier` is the report of a result that is being refined. Its pairs stay, unless new ones replace them."""
    if not both_or_neither(fixed, moving, "guidance points"):
        return None
    assert fixed is not None and moving is not None
    lists = [_in_space(points) for points in read_pairs(fixed, moving, grids)]
    for role, points, grid, source in zip(("fixed", "moving"), lists, grids, (fixed, moving), strict=True):
        if len(outside := np.flatnonzero(~grid.contains(points))):
            where = f" of {source}" if isinstance(source, str | os.PathLike) else ""
            raise InputError(
                f"Guidance point {outside[0] + 1}{where} lies outside the {role} image. Check that the points belong "
                "to it, and are in LPS millimetres rather than RAS or voxel indices."
            )
    if earlier and earlier["fixed"].get("guidance"):
        old = [np.array(earlier[role]["guidance"]) for role in ("fixed", "moving")]
        offsets = grids[0].world_to_index(old[0])[:, None] - grids[0].world_to_index(lists[0])
        kept = np.linalg.norm(offsets, axis=2).min(axis=1) > 1
        lists = [np.concatenate([new, before[kept]]) for new, before in zip(lists, old, strict=True)]
    if len(lists[0]) > _MOST_PAIRS:
        raise InputError(f"There are {len(lists[0])} guidance pairs. Give at most {_MOST_PAIRS}.")
    return PointPairs(lists[0], lists[1])


def missed_guidance(pairs: PointPairs, transform: Transform, moving: Grid) -> list[str]:
    """A caution, if the transform misses a pair by more than a voxel."""
    misses = transform.map_points(pairs.fixed) - pairs.moving
    voxels = np.linalg.norm((misses @ np.linalg.inv(moving.axes).T)[:, moving.free_axes], axis=1)
    worst = int(np.argmax(voxels))
    cause = (
        "a linear transform cannot follow it" if transform.is_linear else "the field would have to fold to follow it"
    )
    return [
        f"Guidance pair {worst + 1} is missed by {np.linalg.norm(misses[worst]):.2g} mm, because {cause}. "
        "Check that both lists hold the same places in the same order."
    ] * bool(voxels[worst] > 1)
