"""Pairs of any size, made by enlarging a real brain, whose true motion is a formula.

The brain fills the paper's field of view, and the motion is the same in millimetres at every size.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gaussiandir.dense.random_warp import tissue_mask
from gaussiandir.geometry.blocks import boxes, grid_of
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import values_at
from gaussiandir.geometry.transform import Transform, apply
from gaussiandir.io.images.image_files import read_image, write_image

FIELD_OF_VIEW = np.array([676 * 0.01, 2160 * 0.00645, 2560 * 0.00645])  # mm, in array order
FILLED = 0.9  # of each side, so that the brain stays inside when it moves
WAVES = (8.0, 0.05), (3.5, 0.02), (1.5, 0.007)  # wavelength and amplitude in mm; eight waves of each
NOISE = 0.02  # of the tissue's median brightness, drawn anew for each image
NODE_SPACING = 0.08  # mm; linear interpolation between such nodes is true to a thousandth of a millimetre


def grid_with(shape: tuple[int, ...], filled: float = 1) -> Grid:
    axes = np.eye(3)[::-1] * (filled * FIELD_OF_VIEW / shape)
    return Grid(tuple(shape), axes, -axes @ (np.array(shape) - 1) / 2)


def _affine() -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", (1, -0.7, 2.5), degrees=True).as_matrix() * (1.02, 0.98, 1.01)
    matrix[:3, 3] = 0.2, -0.15, 0.05
    return matrix


def _waves(points: np.ndarray) -> np.ndarray:
    random, motion = np.random.default_rng(0), np.zeros_like(points)
    for wavelength, amplitude in WAVES:
        along, towards = Rotation.random(16, random).apply((1, 0, 0)).reshape(2, 8, 3)
        phases = points @ along.T * (2 * np.pi / wavelength) + random.uniform(0, 2 * np.pi, 8)
        motion += amplitude * np.sin(phases.astype(np.float32)) @ towards
    return motion


def true_fixed_to_moving(points: np.ndarray) -> np.ndarray:
    return apply(_affine(), points + _waves(points))


def _sampled_motion() -> Transform:
    nodes = grid_with(tuple(int(count) for count in 1.05 * FIELD_OF_VIEW / NODE_SPACING), 1.05)
    field = np.stack([_waves(plane) @ np.linalg.inv(nodes.axes).T for plane in nodes.points()], dtype=np.float32)
    return Transform(_affine(), Volume(field, nodes))


def pair_in(folder: Path, zarr: bool) -> list[Path]:
    return [folder / f"{role}.{'ome.zarr' if zarr else 'nii'}" for role in ("fixed", "moving")]


def write_pair(brain: Path, shape: tuple[int, ...], folder: Path, zarr: bool) -> None:
    """Write both images, and last of all points.npy: places in the fixed image's tissue."""
    array = np.ascontiguousarray(read_image(brain, "brain").array.transpose(1, 2, 0), np.float32)  # horizontal slices
    source, grid = Volume(array, grid_with(array.shape, FILLED)), grid_with(shape)
    tissue, random = tissue_mask(source), np.random.default_rng(1)
    noise = np.float32(NOISE * np.median(array[tissue]))
    folder.mkdir(parents=True, exist_ok=True)
    for path, motion in zip(pair_in(folder, zarr), (_sampled_motion(), Transform.linear(np.eye(4), grid)), strict=True):

        def voxels(box: tuple[slice, ...], motion: Transform = motion) -> np.ndarray:
            values = values_at(array, motion.map_grid(grid_of(box, grid), source.grid), 0)
            values += noise * (4 + random.standard_normal(values.shape, np.float32))
            return values.clip(0, 65535).astype(np.uint16)

        (_write_zarr if zarr else _write_file)(path, grid, voxels)
    points = grid.index_to_world(random.uniform(0, np.array(shape) - 1, (300_000, 3)))
    there = source.grid.world_to_index(true_fixed_to_moving(points))
    np.save(folder / "points.npy", points[values_at(tissue.astype(np.float32), there, 0) > 0.5])


def _write_file(path: Path, grid: Grid, voxels) -> None:
    array = np.empty(grid.shape, np.uint16)
    for box in boxes(grid.shape, (1, *grid.shape[1:])):
        array[box] = voxels(box)
    write_image(Volume(array, grid), path)


def _write_zarr(path: Path, grid: Grid, voxels) -> None:
    """With Zarr alone, and one level, so that the registration has to make its own pyramid."""
    import zarr

    group = zarr.open_group(path, mode="w", zarr_format=2)
    array = group.create_array(
        "0",
        shape=grid.shape,
        chunks=(64, 64, 64),
        dtype=np.uint16,
        chunk_key_encoding={"name": "v2", "separator": "/"},
        compressors={"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
    )
    for box in boxes(grid.shape, (64, 64, 256)):
        array[box] = voxels(box)
    placement = [
        {"type": "scale", "scale": grid.spacing.tolist()},
        {"type": "translation", "translation": grid.origin[::-1].tolist()},
    ]
    axes = [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"]
    datasets = [{"path": "0", "coordinateTransformations": placement}]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
