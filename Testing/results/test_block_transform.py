import numpy as np
import pytest
from large_support import AFFINE, FIXED, MOVING, NODES, displacements, itk_truth
from stack_support import noise

from gaussiandir.geometry.blocks import BlockVolume, grid_of
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.geometry.transform import apply
from gaussiandir.results.large import transform as transform_module
from gaussiandir.results.large.transform import BlockTransform

TRANSFORM = BlockTransform(AFFINE, BlockVolume(displacements(), NODES))


class Watched:
    def __init__(self, array):
        self.array, self.dtype, self.largest = array, array.dtype, 0

    def __getitem__(self, box):
        self.largest = max(self.largest, self.array[box].size)
        return self.array[box]


@pytest.mark.parametrize("cell", [4, 64])
def test_points_go_as_in_itk_and_come_back(cell, monkeypatch):
    monkeypatch.setattr(transform_module, "_CELL", cell)
    points = NODES.index_to_world(np.random.default_rng(0).uniform(-0.1, 1.1, (150, 3)) * NODES.shape)
    points[0] = 1e9
    truth = itk_truth()
    inside = np.all(np.abs(NODES.world_to_index(points) / (np.array(NODES.shape) - 1) - 0.5) <= 0.5, axis=1)
    expected = np.where(inside[:, None], [truth.TransformPoint(point) for point in points], apply(AFFINE, points))
    np.testing.assert_allclose(TRANSFORM.map_points(points), expected, atol=1e-6)
    np.testing.assert_allclose(TRANSFORM.inverse().map_points(expected), points, atol=1e-5)
    assert TRANSFORM.map_points(np.empty((0, 3))).shape == (0, 3)


def test_only_the_nodes_around_are_read():
    field = Watched(displacements())
    transform = BlockTransform(AFFINE, BlockVolume(field, NODES))
    there = transform.around(FIXED.centre).map_points(FIXED.centre[None])
    assert field.largest == 8 * 3
    np.testing.assert_allclose(transform.inverse().around(there).map_points(there), [FIXED.centre], atol=1e-5)
    assert field.largest < field.array.size / 10


@pytest.mark.parametrize("backward", [False, True])
def test_boxes_equal_the_whole_however_they_are_split(backward, monkeypatch):
    monkeypatch.setattr(transform_module, "_MOST_SOURCE_VOXELS", 20_000)
    monkeypatch.setattr(transform_module, "_MOST_NODES", 20_000)
    source, onto, transform = (FIXED, MOVING, TRANSFORM.inverse()) if backward else (MOVING, FIXED, TRANSFORM)
    voxels = Watched(noise(source.shape, np.float32))
    expected = resampled(Volume(voxels.array, source), onto, transform.whole(), fill=-1).array
    assert min(np.count_nonzero(expected == -1), np.count_nonzero(expected > 0)) > 100
    warped = transform_module.warp_box(BlockVolume(voxels, source), onto, transform, fill=-1)
    assert voxels.largest <= 20_000
    assert np.count_nonzero(np.abs(warped - expected) > 0.2) <= 3  # A voxel on the very edge may fall either way.
    box = np.s_[3:9, 5:20, 60:90]
    piece = grid_of(box, onto)
    part = transform_module.warp_box(BlockVolume(voxels, source), piece, transform.around(piece), fill=-1)
    np.testing.assert_allclose(part, expected[box], atol=0.2)


def test_unknown_voxels_count_as_outside():
    values = np.full(MOVING.shape, np.nan, np.float32)
    assert np.all(transform_module.warp_box(BlockVolume(values, MOVING), FIXED, TRANSFORM, fill=3) == 3)
