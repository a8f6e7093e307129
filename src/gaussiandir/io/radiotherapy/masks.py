"""Structures as voxels."""

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.radiotherapy.contour_stack import ContourStack, NotAStack, plane_frame, slice_step, stack_of
from gaussiandir.io.radiotherapy.kinds import files_of_kind
from gaussiandir.io.radiotherapy.polygons import filled
from gaussiandir.io.radiotherapy.solid import Solid


def is_structure_set(path: object) -> bool:
    """Whether this is an RTSTRUCT file, or a folder with nothing but such files."""
    return isinstance(path, str | os.PathLike) and bool(files_of_kind(Path(path), "RTSTRUCT", only=True))


def read_masks(path: str | os.PathLike[str], grid: Grid, role: str, frame: str = "") -> Mapping[str, Volume]:
    """An RTSTRUCT's closed structures by unique name, as boolean volumes.

    `role`, such as "fixed structure set", names the file in messages. `frame` is the grid's frame of reference.
    """
    from gaussiandir.io.radiotherapy.structure_reader import read_structure_set  # It loads pydicom.

    structures = read_structure_set(path, role).structures
    closed = [structure for structure in structures if structure.outlines]
    if not closed:
        raise InputError(f"The {role} {path} has no closed contours. Export it again with its structures.")
    if not any(grid.contains(outline).any() for structure in closed for outline in structure.outlines):
        raise InputError(f"No contour of the {role} {path} lies within its scan. Check that they belong together.")
    stacks = {}
    for structure in closed:
        if frame and structure.frame_of_reference not in ("", frame):
            warnings.warn(f"{structure.name} is left out, as it is in another frame of reference.", stacklevel=2)
            continue
        try:
            if stack := stack_of(structure, grid):
                stacks[structure.name] = stack
        except NotAStack as error:
            raise InputError(
                f"The contours of {structure.name} in the {role} {path} {error}. Export the set without that structure."
            ) from error
    for structure in structures:
        if kinds := [*structure.omitted, *["POINT"] * bool(len(structure.points))]:
            warnings.warn(f"The {' and '.join(kinds)} contours of {structure.name} are left out.", stacklevel=2)
    return Masks(stacks, grid)


class Masks(Mapping[str, Volume]):
    """Each is drawn whenever it is looked up."""

    def __init__(self, stacks: dict[str, ContourStack], grid: Grid) -> None:
        self._stacks, self._grid = stacks, grid

    def __getitem__(self, name: str) -> Volume:
        return Volume(mask_of(self._stacks[name], self._grid), self._grid)

    def __contains__(self, name: object) -> bool:
        return name in self._stacks

    def __iter__(self) -> Iterator[str]:
        return iter(self._stacks)

    def __len__(self) -> int:
        return len(self._stacks)


def mask_of(stack: ContourStack, grid: Grid) -> np.ndarray:
    """True for each voxel whose centre is inside. A structure that misses every centre takes the nearest voxel."""
    mask = np.zeros(grid.shape, bool)
    contours = [[grid.world_to_index(outline) for outline in plane] for plane in stack.outlines()]
    vertices = np.concatenate([contour for plane in contours for contour in plane])
    if _is_slice_by_slice(stack, grid):
        for plane in contours:
            if 0 <= (index := round(plane[0][0, 0])) < grid.shape[0]:
                mask[index] = filled([contour[:, 1:] for contour in plane], grid.shape[1:])
    else:
        _sample(Solid.of(stack), box_around(vertices, grid, stack.thickness), grid, mask)
    if not mask.any() and len(within := vertices[grid.contains(grid.index_to_world(vertices))]):
        middle = within[np.linalg.norm(within - within.mean(0), axis=1).argmin()]
        mask[tuple(np.rint(middle).astype(int).clip(0, np.array(grid.shape) - 1))] = True
    return mask


def box_around(indices: np.ndarray, grid: Grid, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """The first voxel and the counts of the part of a grid within `margin` millimetres of these indices' box."""
    reach = margin * np.linalg.norm(np.linalg.inv(grid.axes), axis=1)
    start = np.floor(indices.min(0) - reach).clip(0, grid.shape).astype(int)
    return start, np.ceil(indices.max(0) + reach + 1).clip(0, grid.shape).astype(int) - start


def _is_slice_by_slice(stack: ContourStack, grid: Grid) -> bool:
    step = slice_step(grid)
    on_slices = np.allclose(stack.heights / step, np.rint(stack.heights / step), atol=1e-3, rtol=0)
    is_parallel = np.allclose(stack.frame.matrix, plane_frame(grid).matrix)
    return bool(is_parallel and on_slices and np.isclose(stack.thickness, step) and not stack.bridged.any())


def _sample(solid: Solid, box: tuple[np.ndarray, np.ndarray], grid: Grid, mask: np.ndarray) -> None:
    (first, row, column), (slices, rows, columns) = box
    for index in range(first, first + slices):
        points = grid.lattice((index, row, column), 1, (1, rows, columns)).points()[0]
        mask[index, row : row + rows, column : column + columns] = (
            solid.distances(solid.frame.world_to_index(points)) > 0
        )
