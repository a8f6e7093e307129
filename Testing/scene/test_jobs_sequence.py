"""A breathing object as a Slicer sequence or as folders, with the real worker."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from batch_support import RAS, add_volume
from dicom_support import write_series
from jobs_panel_support import browse, load_logic, open_panel, press, segment
from panel_support import (
    add,
    add_linear,
    add_points,
    add_segments,
    choose,
    choose_text,
    distances,
    through,
    type_into,
    voxel_centres,
    world_points,
)
from radiotherapy_support import dice
from sequence_support import BRIEF, Breathing
from synthetic import rigid

from gaussiandir import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import apply
from gaussiandir.io.images.itk import image_of
from gaussiandir.scene.panels.workflows.sequence_nodes import display_parent, write_sequence

TIMES = ["-10", "12.5", "25"]


@pytest.fixture(scope="module")
def breathing():
    return Breathing(depths=(0, 0.5, 1))


def add_sequence(images):
    sequence = add("Sequence", "Breath")
    sequence.SetIndexUnit("%")
    for time, image in zip(TIMES, images, strict=True):
        sequence.SetDataNodeAtValue(volume := add_volume(image), time)
        slicer.mrmlScene.RemoveNode(volume)
    return sequence


def go_to(browser, phase):
    browser.SetSelectedItemNumber(phase)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)


def reference_to_phase(browser, transforms, points):
    """In the world, as Slicer shows it once the phases are put under the transform."""
    proxy, undone, placed = browser.GetProxyNode(transforms), vtk.vtkGeneralTransform(), vtk.vtkGeneralTransform()
    proxy.GetTransformFromWorld(undone)
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(proxy.GetParentTransformNode(), None, placed)
    return through(placed, through(undone, points))


def test_a_sequence_under_a_transform_plays_with_its_contours_and_points(desktop, breathing, tmp_path):
    section = open_panel(desktop, settings=BRIEF).panel.sequence
    phases, browser = add_sequence(breathing.images), add("SequenceBrowser")
    browser.SetAndObserveMasterSequenceNodeID(phases.GetID())
    go_to(browser, 0)
    ball = image_of(Volume(breathing.ball(1, -5, 13).astype(np.uint8), breathing.grid))
    drawn = add_segments(add_volume(ball, "vtkMRMLLabelMapVolumeNode"))
    drawn.GetSegmentation().GetNthSegment(0).SetName("Tumour")
    shown = rigid((10, 0, 25), (30, -10, 5))
    add_linear(shown, browser.GetProxyNode(phases), drawn)
    starts = apply(shown, breathing.points * RAS)
    choose(section.fields["sequence"], phases)
    assert section.buttons["sequence"].obstacle.text == "Choose the reference phase."
    choose_text(section.fields["reference"], "12.5 %")
    choose_text(section.fields["sequence_preset"], "Quick")
    choose(section.fields["contours"], drawn)
    choose(section.fields["points"], add_points(starts))
    nodes = press(desktop, section, "sequence").nodes

    assert nodes["browser"] is browser is slicer.modules.sequences._shown and browser.GetSelectedItemNumber() == 1
    names = {key: node.GetName() for key, node in nodes.items()}
    for is_reopened in (False, True):
        if is_reopened:
            desktop.reopen_scene(tmp_path / "scene.mrb")
            of_kind = {key: slicer.util.getNodesByClass(node.GetClassName()) for key, node in nodes.items()}
            nodes = {key: next(each for each in of_kind[key] if each.GetName() == names[key]) for key in nodes}
        browser = nodes["browser"]
        volume = browser.GetProxyNode(nodes["phases"])
        paths = slicer.util.arrayFromModelPoints(nodes["trajectories"]).reshape(-1, 3, 3)
        for phase in range(3):
            go_to(browser, phase)
            own = breathing.carried(breathing.points, 1, phase) * RAS
            np.testing.assert_array_equal(slicer.util.arrayFromVolume(volume), breathing.volumes[phase].array)
            assert distances(reference_to_phase(browser, nodes["transforms"], starts), apply(shown, own)).mean() < 0.25
            assert distances(world_points(browser.GetProxyNode(nodes["points"])), apply(shown, own)).mean() < 0.25
            assert distances(paths[:, phase], own).mean() < 0.25
            assert (
                dice(segment(browser.GetProxyNode(nodes["contours"]), "Tumour", volume), breathing.ball(phase, -5, 13))
                > 0.9
            )
        union = np.any([breathing.ball(phase, -5, 13) for phase in range(3)], axis=0)
        assert dice(segment(nodes["union"], "Tumour", volume), union) > 0.93
        parent = volume.GetParentTransformNode()
        volume.SetAndObserveTransformNodeID(browser.GetProxyNode(nodes["transforms"]).GetID())
        assert nodes["trajectories"].GetParentTransformNode() is parent is display_parent(nodes["phases"])
        volume.SetAndObserveTransformNodeID(parent.GetID())


def test_phase_folders_are_loaded_with_their_ventilation(windowless, breathing, tmp_path):
    for name, volume in zip(("T0", "T5", "T10"), breathing.volumes, strict=True):
        write_series(volume, tmp_path / name)
    sitk.WriteImage(
        image_of(Volume(breathing.ball(0, 0, 18).astype(np.uint8), breathing.grid)), tmp_path / "lungs.nrrd"
    )
    folders = [tmp_path / name for name in ("T0", "T10", "T5")]
    options = {"lungs": tmp_path / "lungs.nrrd", **BRIEF}
    run = load_logic(windowless).start_sequence(folders, tmp_path / "out", **options)
    nodes = run.wait().nodes

    browser, starts = nodes["browser"], breathing.points * RAS
    go_to(browser, 2)
    volume = browser.GetProxyNode(nodes["phases"])
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(volume), breathing.volumes[2].array)
    true = breathing.carried(breathing.points, 0, 2) * RAS
    assert distances(reference_to_phase(browser, nodes["transforms"], starts), true).mean() < 0.3
    for node in (volume, nodes["ventilation"]):
        np.testing.assert_allclose(voxel_centres(node) * RAS, breathing.grid.points(), atol=1e-3)
    assert slicer.util.arrayFromVolume(nodes["ventilation"])[breathing.ball(0, 0, 18)].mean() == pytest.approx(
        0.12, abs=0.03
    )
    assert (tmp_path / "out" / "sequence.json").is_file()


def test_what_cannot_be_a_sequence_is_refused(desktop, breathing, tmp_path):
    widget = open_panel(desktop)
    section, phases = widget.panel.sequence, add_sequence(breathing.images)
    with pytest.raises(InputError, match="Choose the reference phase: the one on which the points"):
        widget.logic.start_sequence(phases, points=add_points(breathing.points))
    with pytest.raises(InputError, match=r"no phase “50”. Choose among -10, 12.5, 25"):
        widget.logic.start_sequence(phases, reference="50")
    phases.GetNthDataNode(1).SetOrigin(0, 0, 0)
    choose(section.fields["sequence"], phases)
    assert "differ in size or place" in section.buttons["sequence"].obstacle.text
    browse(desktop, section, "phases", tmp_path)
    type_into(section._typed_reference, "50")
    assert (section.choices.sequence, section.choices.reference) == (None, "50")


def test_points_that_play_with_the_phases_count_only_on_the_reference(windowless, breathing, tmp_path):
    phases, drawn, browser = add_sequence(breathing.images), add("Sequence", "Clips"), add("SequenceBrowser")
    drawn.SetIndexUnit("%")
    for phase, time in enumerate(TIMES):
        drawn.SetDataNodeAtValue(add_points([[0, 0, phase]]), time)
    browser.SetAndObserveMasterSequenceNodeID(phases.GetID())
    browser.AddSynchronizedSequenceNode(drawn)
    go_to(browser, 2)
    with pytest.raises(InputError, match=r"shows phase 25\. Go to the reference phase, 12\.5,"):
        write_sequence(phases, "12.5", None, browser.GetProxyNode(drawn), tmp_path)
    go_to(browser, 1)
    path = write_sequence(phases, "12.5", None, browser.GetProxyNode(drawn), tmp_path)["points"]
    assert json.loads(Path(path).read_text("utf-8"))["markups"][0]["controlPoints"][0]["position"] == [0, 0, 1]


@pytest.mark.slow
def test_slicers_self_test_passes(windowless):
    load_logic(windowless)
    slicer.selfTests["DIRWorkflowsModule"]()
    assert slicer.util.arrayFromVolume(slicer.util.getNode("Breath ventilation")).max() > 0.05
