"""Recognising the scans that were registered: by a signature of their voxels, and by where a header places them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images import itk
from gaussiandir.io.images.checks import UnusableImage, explaining_failures
from gaussiandir.io.images.image_files import has_image_suffix, is_nifti_name, read_grid
from gaussiandir.io.images.nifti_forms import onto_scan, without_shear
from gaussiandir.io.images.stacks import find_stack, is_stack, is_zarr, split_channel
from gaussiandir.results.report import FORMS_KEY, ROLES, described_grid

_SAMPLES, _SUMS = 2**14, 6
# Two signatures differ by about the scans' RMS difference over their spread. A converter's rounding stays below this.
_SAME_WITHIN = 3e-3


def signature_of(scan: Volume, registered: Grid | None = None) -> list[float]:
    """Sums of voxels with random signs. A copy that is rescaled, or stored in another order, has the same."""
    grid, random = registered or scan.grid, np.random.RandomState(0)  # NumPy promises never to change this stream.
    points = grid.index_to_world(np.floor(random.random_sample((_SAMPLES, 3)) * grid.shape))
    indices = np.clip(np.rint(scan.grid.world_to_index(points)).astype(int), 0, np.array(scan.grid.shape) - 1)
    values = scan.array[tuple(indices.T)].reshape(_SAMPLES, -1).mean(axis=1, dtype=float)
    known = np.isfinite(values)
    values = np.where(known, values - values[known].mean(), 0) if known.any() else np.zeros(_SAMPLES)
    sums = (np.where(random.random_sample((_SUMS, _SAMPLES)) < 0.5, -1, 1) * values).sum(axis=1)
    return np.round(sums / (np.linalg.norm(values) or 1), 5).tolist()


def is_registered(report: Mapping[str, Any], role: str, scan: Volume) -> bool:
    """For a scan in the registered place. A report without a signature cannot tell, and takes any."""
    if (stored := report[role].get("signature")) is None:
        return True
    return np.allclose(signature_of(scan, described_grid(report[role])), stored, rtol=0, atol=_SAME_WITHIN)


def signatures_differ(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """For two reports' entries of a scan. Only signatures that were taken on one grid can be compared."""
    if not ("signature" in first and "signature" in second and described_grid(first).matches(described_grid(second))):
        return False
    return not np.allclose(first["signature"], second["signature"], rtol=0, atol=_SAME_WITHIN)


def check_voxels(report: Mapping[str, Any], role: str, scan: Volume) -> None:
    if not is_registered(report, role, scan):
        raise InputError(f"The {role} image is not the one that was registered. Give the right one with `{role}`.")


def as_registered(grid: Grid, source: object, entry: dict[str, Any], *, trust_voxel_size: bool = False) -> Grid:
    """Where `source` lies in the world of the scan that the report's `entry` describes. Usually on its own `grid`."""
    scan = described_grid(entry)
    if grid.matches(scan) or grid.dimension != scan.dimension:
        return grid
    # A report without this key was made when files were placed as ITK places them, and its transform is in that world.
    if FORMS_KEY not in entry:
        for earlier in _placed_as_by_itk(grid, source):
            if earlier.matches(scan):
                return scan
            if _covers(earlier, scan) and not _covers(grid, scan):
                return earlier
    if isinstance(source, str | os.PathLike) and is_stack(source):
        return _stack_beside(scan, grid, source, trust_voxel_size)
    return onto_scan(grid, scan)


def recall_nifti_forms(report: dict[str, Any]) -> None:
    """Take the two placements from the scans themselves, where the report lacks them."""
    for entry in (report[role] for role in ROLES):
        if FORMS_KEY not in entry and isinstance(path := entry.get("path"), str) and is_nifti_name(path):
            with suppress(InputError):
                if (grid := read_grid(path, "scan")).matches(described_grid(entry)) and grid.nifti_forms:
                    entry[FORMS_KEY] = grid.nifti_forms


def _covers(grid: Grid, scan: Grid) -> bool:
    """Whether both span the same box, to within a voxel or so of the coarser."""
    voxel = np.linalg.norm(np.maximum(grid.spacing, scan.spacing)[3 - scan.dimension :])
    return bool(np.linalg.norm(grid.corners - scan.corners, axis=1).max() <= 1.5 * voxel)


def _stack_beside(scan: Grid, grid: Grid, source: str | os.PathLike[str], trust_voxel_size: bool) -> Grid:
    """TIFF and OME-Zarr state no orientation, and often no origin. Another channel of the scan takes the scan's."""
    with explaining_failures(source, "image"):
        stack = find_stack(source, "image")
    if stack is None or stack.states_direction:
        return grid
    has_same_voxels = grid.shape == scan.shape and np.allclose(grid.spacing, scan.spacing, rtol=1e-3, atol=0)
    if grid.shape == scan.shape and not (has_same_voxels or trust_voxel_size):
        own, other = (",".join(f"{size * 1000:g}" for size in each.spacing[::-1]) for each in (grid, scan))
        raise InputError(
            f"{source} has as many voxels as the registered scan, but they measure {own} µm and not {other}. "
            "Say which is right with `voxel_size`, or correct the file."
        )
    is_turned = not np.allclose(grid.axes / grid.spacing, scan.axes / scan.spacing, atol=1e-3)
    if has_same_voxels and (not stack.states_origin or np.allclose(grid.origin, scan.origin)):
        return scan
    if not is_turned and (stack.states_origin or np.abs(scan.world_to_index(grid.origin)).max() <= 1):
        return grid
    beside = replace(scan, shape=grid.shape, axes=scan.axes / scan.spacing * grid.spacing)
    if not stack.states_origin and _covers(beside, scan):
        # The outer edges of the voxels coincide, not their centres.
        return beside.lattice((1 - scan.spacing / grid.spacing) / 2, 1, grid.shape)
    raise InputError(
        f"{source} states no {'orientation' if is_turned else 'origin'}, and does not span the registered scan, which "
        "has one, so its place is unknown. Save it with its place, as NRRD or NIfTI."
    )


def _placed_as_by_itk(grid: Grid, source: object) -> Iterator[Grid]:
    if not isinstance(source, str | os.PathLike):
        return
    if is_stack(source):
        if not is_zarr(split_channel(source)[0]):
            yield replace(grid, axes=np.abs(grid.axes), origin=np.zeros(3))
    elif has_image_suffix(source):
        yield without_shear(grid)
        with suppress(UnusableImage):
            yield itk.checked_grid_of(itk.header_reader(Path(source), ""))
