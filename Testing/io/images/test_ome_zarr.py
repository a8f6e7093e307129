import numpy as np
import pytest
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from stack_support import noise, run_here
from support import oblique_grid

from gaussiandir import InputError
from gaussiandir.cluster.pyramid import fill_levels
from gaussiandir.geometry.blocks import whole
from gaussiandir.io.images.image_files import open_image
from gaussiandir.io.images.ome_zarr import create_multiscale, finish_multiscale, scratch_volume
from gaussiandir.progress import Progress

GRID = oblique_grid((9, 20, 131))


def written(path, values):
    levels = create_multiscale(path, GRID, values.dtype, vectors=values.ndim == 4)
    levels[0].write(whole(GRID.shape), values)
    fill_levels(run_here, "levels", levels, Progress())
    return levels


@pytest.mark.parametrize("values", [noise(GRID.shape), noise((*GRID.shape, 3), np.float32)])
def test_the_ome_zarr_library_reads_it(tmp_path, values):
    levels = written(tmp_path, values)
    finish_multiscale(tmp_path)
    (image,) = Reader(parse_url(tmp_path))()
    assert len(image.data) == 2
    for stored, level in zip(image.data, (values, levels[1].read().array), strict=True):
        np.testing.assert_array_equal(stored, np.moveaxis(level, -1, 0) if values.ndim == 4 else level)
    scale, translation = image.metadata["coordinateTransformations"][1]
    np.testing.assert_allclose(scale["scale"][-3:], [2.5, 3, 2.4])
    np.testing.assert_allclose(translation["translation"][-3:], GRID.origin[::-1] + np.array([0, 0.75, 0.6]))


def test_it_is_an_image_only_while_whole(tmp_path):
    create_multiscale(tmp_path, GRID, np.uint16)
    with pytest.raises(InputError, match="never written"):
        finish_multiscale(tmp_path)
    written(tmp_path, np.zeros(GRID.shape, np.uint16))
    with pytest.raises(InputError, match="unfinished"):
        open_image(tmp_path, "image")
    finish_multiscale(tmp_path)
    assert open_image(tmp_path, "image").grid.matches(GRID)
    (tmp_path / "0/0/0/1").unlink()
    with pytest.raises(InputError, match="lacks some of its voxels"):
        open_image(tmp_path, "image")


def test_scratch_volume_is_reopened_only_as_what_it_is(tmp_path):
    values = noise((*GRID.shape, 3), np.float32)
    scratch_volume(tmp_path, GRID, np.float32, vectors=True).write(whole(GRID.shape), values)
    np.testing.assert_array_equal(scratch_volume(tmp_path, GRID, np.float32, vectors=True).read().array, values)
    with pytest.raises(InputError, match="other work"):
        scratch_volume(tmp_path, GRID, np.float32)
