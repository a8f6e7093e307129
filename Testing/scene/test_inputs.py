"""Masks, parents and initial transforms, as the real worker receives them. All without a main window."""

import numpy as np
import pytest
import slicer
import vtk
from batch_support import RAS, add_volume
from display_support import grid_transform
from panel_support import (
    add,
    add_linear,
    add_pair,
    add_segments,
    distances,
    landmark_error,
    load_logic,
    snapshot,
    through,
    true_landmarks,
    voxel_centres,
)
from scipy.spatial import cKDTree
from support import oblique_grid
from synthetic import QUICK, KnownPair, rigid

import gaussiandir
from gaussiandir.geometry.transform import apply
from gaussiandir.scene.core.choices import Selection
from gaussiandir.scene.core.node_files import displayed_inputs

FAR = rigid((0, 0, 120), (150, -90, 40))


@pytest.fixture
def logic(windowless):
    return load_logic(windowless)


def add_labels(volume, labels):
    node = add("LabelMapVolume", "Labels")
    node.CopyOrientation(volume)
    slicer.util.updateVolumeFromArray(node, labels.astype(np.uint8))
    return node


def two_boxes(volume):
    labels = np.zeros(slicer.util.arrayFromVolume(volume).shape, np.uint8)
    labels[3:9, 5:14, 20:31], labels[15:30, 22:40, 4:11] = 1, 2
    return labels


def add_warp(pair):
    """Its FromParent is a grid, so what lies under it moves by an iterative inverse."""
    grid = oblique_grid((30, 30, 30), (8, 8, 8), centre=pair.fixed_grid.centre * RAS)
    node = add("GridTransform", "Warp")
    node.SetAndObserveTransformFromParent(grid_transform(3 * np.sin(grid.points()[..., ::-1] / 30) + 4, grid))
    return node


@pytest.mark.parametrize("kind", ["label map", "segment by name", "segment by ID"])
def test_a_mask_is_passed_on_where_it_is_displayed(windowless, pair, kind):
    fixed, moving = add_pair(pair)
    labels = two_boxes(fixed)
    mask, segment, wanted = add_labels(fixed, labels), "", labels > 0
    if kind != "label map":
        mask, wanted = add_segments(mask), labels == 2
        segment = mask.GetSegmentation().GetNthSegmentID(1)
        mask.GetSegmentation().GetSegment(segment).SetName("Left lung")
        segment = "Left lung" if kind == "segment by name" else segment
    add_linear(FAR, mask)
    before = snapshot()
    passed = displayed_inputs(Selection(fixed=fixed, moving=moving, fixed_mask=mask, fixed_segment=segment))

    marked = voxel_centres(passed["fixed_mask"])[slicer.util.arrayFromVolume(passed["fixed_mask"]) > 0]
    assert np.allclose(marked, apply(FAR, voxel_centres(fixed)[wanted]), atol=1e-3)
    assert snapshot() == before


def test_a_segment_that_is_only_a_surface_is_filled_and_left_as_it_was(windowless, pair):
    fixed, moving = add_pair(pair)
    sphere, organs = vtk.vtkSphereSource(), add("Segmentation")
    sphere.SetRadius(12)
    sphere.SetCenter(5, 6, 7)
    sphere.SetThetaResolution(40)
    sphere.SetPhiResolution(40)
    sphere.Update()
    organs.SetSourceRepresentationToClosedSurface()
    organs.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "Ball")
    mask = displayed_inputs(Selection(fixed=fixed, moving=moving, fixed_mask=organs))["fixed_mask"]
    marked = voxel_centres(mask)[slicer.util.arrayFromVolume(mask) > 0]
    assert len(marked) * np.prod(mask.GetSpacing()) == pytest.approx(4 / 3 * np.pi * 12**3, rel=0.03)
    assert np.allclose(marked.mean(axis=0), (5, 6, 7), atol=0.2)
    assert not organs.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_nothing_is_cropped_from_a_volume_that_a_warp_moves_far(windowless, pair):
    fixed, moving = add_pair(pair)
    mask, warp = add_labels(fixed, np.ones(pair.fixed_grid.shape)), add_warp(pair)
    mask.SetAndObserveTransformNodeID(warp.GetID())
    add_linear(FAR, warp)
    passed = displayed_inputs(Selection(fixed=fixed, moving=moving, fixed_mask=mask))["fixed_mask"]
    marked = voxel_centres(passed)[slicer.util.arrayFromVolume(passed) > 0]
    wanted = apply(FAR, through(warp.GetTransformToParent(), voxel_centres(fixed).reshape(-1, 3)[::7]))
    assert cKDTree(marked).query(wanted)[0].max() < 2.2, "the longest side of a voxel"


def test_masks_give_the_librarys_result_with_the_same_masks(logic, pair, registered):
    fixed, moving = add_pair(pair)
    masks = {}
    for role, image in ("fixed_mask", pair.fixed), ("moving_mask", pair.moving):
        masks[role] = image > 0
        masks[role][image.GetWidth() // 2 :, :, :] = 0
    fixed_labels, moving_labels = (add_volume(mask, "vtkMRMLLabelMapVolumeNode") for mask in masks.values())
    result = logic.register(fixed, moving, fixed_mask=add_segments(fixed_labels), moving_mask=moving_labels, **QUICK)

    def gap_to(other):
        moved = np.array([other.transform.TransformPoint(point) for point in pair.points.tolist()])
        return landmark_error(result, pair.points * RAS, moved * RAS)

    assert gap_to(gaussiandir.register(pair.fixed, pair.moving, **masks, **QUICK)) < 0.1
    assert gap_to(registered) > 0.5, "the masks made no difference"
    assert logic.selection.moving_mask is moving_labels


def test_an_initial_transform_counts_with_its_parents_and_is_part_of_the_result(logic, pair):
    fixed, moving = add_pair(pair)
    moving.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(FAR))
    turn = rigid((50, 0, 0))
    initial = add_linear(np.linalg.inv(FAR @ turn))
    add_linear(turn, initial)
    result = logic.register(fixed, moving, initial_transform=initial, **QUICK)
    start, true = true_landmarks(pair)
    assert landmark_error(result, start, apply(FAR, true)) < 0.4


def test_an_inverted_warp_can_be_the_initial_transform(logic, pair):
    fixed, moving = add_pair(pair)
    warp = add_warp(pair)
    warp.Inverse()
    start, true = true_landmarks(pair)
    passed = displayed_inputs(Selection(fixed=fixed, moving=moving, initial_transform=warp))["initial_transform"]
    moved = (through(node.GetTransformFromParent(), start) for node in (passed, warp))
    assert distances(*moved).max() < 0.05
    assert landmark_error(logic.register(fixed, moving, initial_transform=warp, **QUICK), start, true) < 0.4


def test_volumes_under_different_parents_are_registered_as_displayed(logic, pair):
    fixed, moving = add_pair(pair)
    shift, warp = rigid((0, 4, 0), (3, 0, -2), about=pair.fixed_grid.centre * RAS), add_warp(pair)
    add_linear(shift, fixed)
    moving.SetAndObserveTransformNodeID(warp.GetID())
    before = snapshot()
    result = logic.register(fixed, moving, **QUICK)

    start, true = true_landmarks(pair)
    assert landmark_error(result, apply(shift, start), through(warp.GetTransformToParent(), true)) < 0.4
    assert np.allclose(voxel_centres(result.warped), apply(shift, voxel_centres(fixed)), atol=1e-3)
    assert all(snapshot()[node.GetID()] == before[node.GetID()] for node in (fixed, moving, warp))


def test_two_single_slices_are_registered(logic):
    grid = oblique_grid((1, 70, 80), (1.0, 1.2, 1.1))
    slices = KnownPair(grid, grid)
    result = logic.register(add_volume(slices.fixed), add_volume(slices.moving), **QUICK)
    assert landmark_error(result, *true_landmarks(slices)) < 0.4
    logic.displays.set_field_arrows(True)
    logic.displays.compare("overlay")
    assert logic.displays.comparison == "overlay"
