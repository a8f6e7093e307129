import numpy as np
import pytest
import tifffile
from stack_support import noise, run_here, write_ome_zarr
from support import oblique_grid

from gaussiandir.cluster import pyramid
from gaussiandir.geometry.blocks import BlockVolume, whole
from gaussiandir.io.images.image_files import open_image
from gaussiandir.io.images.ome_zarr import create_multiscale
from gaussiandir.progress import Progress


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.int64, np.float32])
def test_levels_are_block_means(tmp_path, dtype):
    values = noise((17, 19, 261), dtype)
    levels = create_multiscale(tmp_path, oblique_grid(values.shape, (1.5, 1.2, 1)), dtype)
    levels[0].write(whole(values.shape), values)
    pyramid.fill_levels(run_here, "levels", levels, Progress())
    means = np.pad(values, [(0, 1)] * 3, "edge").reshape(9, 2, 10, 2, 131, 2).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(levels[1].read().array, means, atol=0 if dtype == np.float32 else 0.5)
    assert levels[2].read().array.min() > 0


def test_unknown_voxels_do_not_spread():
    values = np.array([[[np.nan, 3, np.inf, -np.inf, 1, 2]]], np.float32)
    np.testing.assert_array_equal(pyramid.block_means(values, np.array([1, 1, 2])), [[[3, np.nan, 1.5]]])


def test_only_what_tiles_cannot_read_quickly_is_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(pyramid, "_SLAB_BYTES", 1)
    values = noise((17, 70, 66))
    tifffile.imwrite(tmp_path / "a.tif", values, compression="zlib", rowsperstrip=5)
    write_ome_zarr(tmp_path / "slices.zarr", values, chunks=(1, 70, 66))
    write_ome_zarr(tmp_path / "cubes.zarr", values, chunks=(32, 32, 32))
    for name, is_copied in (("a.tif", True), ("slices.zarr", True), ("cubes.zarr", False)):
        source, copy = open_image(tmp_path / name, "image", "5"), tmp_path / f"copy-{name}"
        np.testing.assert_array_equal(pyramid.chunked(run_here, "copy", source, copy, Progress()).read().array, values)
        assert copy.exists() == is_copied
    in_memory = pyramid.chunked(None, "copy", BlockVolume(values, source.grid), tmp_path / "memory", Progress())
    np.testing.assert_array_equal(in_memory.read().array, values)
