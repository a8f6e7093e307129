"""Small motions, turns and mirrorings, as matrices on an image's own axes."""

import itertools

import numpy as np

from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.geometry.grid import Grid


def upright_axes(grid: Grid) -> np.ndarray:
    """The orthonormal axes that are nearest to the grid's, as columns."""
    left, _, right = np.linalg.svd(grid.axes / grid.spacing)
    return left @ right


def by_headers(fixed: Grid, moving: Grid) -> np.ndarray:
    """The identity; but two single slices are laid on each other, wherever they are."""
    if fixed.free_axes.all():
        return np.eye(4)
    between = np.linalg.inv(frame_to_world(moving)) @ frame_to_world(fixed)
    flat = int(np.argmin(fixed.free_axes))
    if abs(between[flat, flat]) < 0.99:
        between = np.eye(4)
    between[flat], between[:3, flat] = (
        np.sign(between[flat, flat]) * np.eye(4)[flat],
        np.sign(between[flat, flat]) * np.eye(3)[flat],
    )
    return frame_to_world(moving) @ between @ np.linalg.inv(frame_to_world(fixed))


def generators(free_axes: np.ndarray, rigid: bool) -> np.ndarray:
    """The 4×4 matrices whose combinations are the small motions allowed."""
    unit, axes = np.eye(4), np.flatnonzero(free_axes)
    if rigid:
        linear = [np.outer(unit[a], unit[b]) - np.outer(unit[b], unit[a]) for a, b in itertools.combinations(axes, 2)]
    else:
        linear = [np.outer(unit[a], unit[b]) for a, b in itertools.product(axes, repeat=2)]
    return np.array(linear + [np.outer(unit[a], unit[3]) for a in axes])


def exponential(motions: np.ndarray) -> np.ndarray:
    """Cayley's form of it, which keeps rotations exactly rigid."""
    return np.linalg.solve(np.eye(4) - motions / 2, np.eye(4) + motions / 2)


def square_turns(free_axes: np.ndarray) -> np.ndarray:
    """Every way to lay the axes on each other, mirrored or not. The first is the identity."""
    unit = np.eye(3)
    turns = np.array(
        [unit[list(order)] * signs for order in itertools.permutations(range(3)) for signs in _SIGNS],
    )
    return turns[(turns.diagonal(axis1=1, axis2=2)[:, ~free_axes] == 1).all(axis=1)]


_SIGNS = list(itertools.product((1, -1), repeat=3))


def all_turns(free_axes: np.ndarray, count: int) -> np.ndarray:
    """Evenly spread rotations, on Alexa's super-Fibonacci spiral; within one slice, 72 around its normal."""
    if not free_axes.all():
        angles, (a, b) = np.radians(np.arange(0, 360, 5)), np.flatnonzero(free_axes)
        turns = np.tile(np.eye(3), (len(angles), 1, 1))
        turns[:, a, a] = turns[:, b, b] = np.cos(angles)
        turns[:, a, b], turns[:, b, a] = -np.sin(angles), np.sin(angles)
        return turns
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    vectors = np.column_stack([inner * np.sin(first), inner * np.cos(first), outer * np.sin(second)])
    skew = np.cross(np.eye(3), vectors[:, None])
    return np.eye(3) + 2 * (outer * np.cos(second))[:, None, None] * skew + 2 * skew @ skew
