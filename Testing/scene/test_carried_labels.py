"""Slicer's own reader opens the segmentation that `contours` writes."""

import numpy as np
import pytest
import slicer
from radiotherapy_support import CENTRE, in_sphere
from support import oblique_grid

from gaussiandir.radiotherapy.structures.masks import Labels


@pytest.mark.parametrize("shift", [3, 9], ids=["overlapping", "apart"])
def test_segments_keep_their_names_colours_and_places(scene, tmp_path, shift):
    grid = oblique_grid()
    masks = {"Lung Ä": in_sphere(grid.points(), CENTRE, 8), "PTV: 60": in_sphere(grid.points(), CENTRE + shift, 6)}
    labels = Labels(grid, len(masks))
    for name, mask in masks.items():
        labels.add(name, (255, 51, 0), mask)
    labels.write_layers(tmp_path / "a.seg.nrrd")
    labels.write_flat(tmp_path / "a.nrrd")
    node, reference = slicer.util.loadSegmentation(tmp_path / "a.seg.nrrd"), slicer.util.loadVolume(tmp_path / "a.nrrd")
    for index, (name, mask) in enumerate(masks.items()):
        segment = node.GetSegmentation().GetNthSegment(index)
        assert (segment.GetName(), segment.GetColor()) == (name, pytest.approx((1, 0.2, 0)))
        found = slicer.util.arrayFromSegmentBinaryLabelmap(
            node, node.GetSegmentation().GetNthSegmentID(index), reference
        )
        np.testing.assert_array_equal(found > 0, mask)
