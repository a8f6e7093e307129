"""A registered sequence in the scene, playing in step with its phases."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from gaussiandir.io.result_members import PHASE_CONTOURS, PHASES, TRANSFORM
from gaussiandir.io.tables import name_in_cell
from gaussiandir.scene.batch_run import WorkerError
from gaussiandir.scene.displays.colours import BOTTOM_LEFT, show_legend
from gaussiandir.scene.jobs.job import Outcome
from gaussiandir.scene.jobs.sequence_inputs import STILL, browser_of, display_parent, index_values
from gaussiandir.scene.jobs.tables import csv_rows
from gaussiandir.scene.node_files import add_segmentation, read_transform, read_volume
from gaussiandir.scene.nodes import LPS_TO_RAS, add_named, remove_whole
from gaussiandir.scene.outputs import colour_scale, published_volume, verdict_mark
from gaussiandir.scene.reslice import vtk_points
from gaussiandir.scene.scene_result import CARRIED, Node

_MOST_VENTILATION = 0.5


def published(summary: dict[str, Any], out: Path, phases: Node, job_folder: Path) -> Outcome:
    """Without `phases`, the worker has left them in the job's folder."""
    names, files = [row["name"] for row in summary["phases"]], summary["files"]
    phases = _loaded_phases(names, job_folder) if phases is None else phases
    if phases.GetNumberOfDataNodes() != len(names):
        raise WorkerError("The sequence gained or lost phases while it was registered. Register it again.")
    parent, mark, stem = display_parent(phases), verdict_mark(summary["status"]), phases.GetName()
    if (browser := browser_of(phases)) is None:
        browser = add_named("vtkMRMLSequenceBrowserNode", f"{stem} browser")
        browser.SetAndObserveMasterSequenceNodeID(phases.GetID())

    results = (row["result"] for row in summary["phases"])
    items: dict[str, Iterable[Node]] = {
        "transforms": (read_transform(out / each / TRANSFORM) if each else _identity() for each in results)
    }
    nodes = {}
    if files["union"]:
        items["contours"] = _segmentations(out / PHASES / name / PHASE_CONTOURS[0] for name in names)
        nodes["union"] = add_segmentation(out / files["union"], f"{stem} union{mark}")
        nodes["union"].GetDisplayNode().SetVisibility2DFill(False)
    if files["trajectories"]:
        rows = csv_rows(out / files["trajectories"])
        cells = [[float(row[axis] or "nan") for axis in "xyz"] for row in rows]
        places = np.reshape(cells, (-1, len(names), 3)) * LPS_TO_RAS
        labels = [name_in_cell(row["name"]) or row["point"] for row in rows[:: len(names)]]
        items["points"] = (_points(each, labels) for each in places.swapaxes(0, 1))
        known = places[:, np.isfinite(places[0, :, 0])]
        nodes["trajectories"] = _paths(known, f"{stem} trajectories{mark}", is_closed=summary["closed"])
    if files["ventilation"]:
        nodes["ventilation"] = published_volume(read_volume(out / files["ventilation"]), f"{stem} ventilation{mark}")
        colour_scale(nodes["ventilation"], "DivergingBlueRed", -_MOST_VENTILATION, _MOST_VENTILATION)
        show_legend(nodes["ventilation"], "Ventilation", BOTTOM_LEFT)

    sequences = {what: _in_step(each, phases, f"{stem} {what}{mark}") for what, each in items.items()}
    for sequence in sequences.values():
        browser.AddSynchronizedSequenceNode(sequence)
    if browser.GetMasterSequenceNode() is phases:
        browser.SetSelectedItemNumber(names.index(summary["reference"]))
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    if "points" in sequences:  # Slicer's usual size and labels would hide the trajectories.
        browser.GetProxyNode(sequences["points"]).GetDisplayNode().SetGlyphScale(1.2)
        browser.GetProxyNode(sequences["points"]).GetDisplayNode().SetPointLabelsVisibility(False)
    sequences["transforms"].SetAttribute(STILL, "1")
    for node in (*nodes.values(), *map(browser.GetProxyNode, sequences.values())):
        node.SetAndObserveTransformNodeID(parent and parent.GetID())
        node.SetAttribute(CARRIED, "1")
    return Outcome(summary, {"browser": browser, "phases": phases, **sequences, **nodes})


def _loaded_phases(names: list[str], folder: Path) -> Node:
    sequence = add_named("vtkMRMLSequenceNode", "Phases")
    sequence.SetIndexName("phase")
    sequence.SetIndexUnit("")
    sequence.SetIndexType(sequence.TextIndex)  # which keeps their order
    for number, name in enumerate(names):
        sequence.SetDataNodeAtValue(read_volume(folder / f"phase{number}.nrrd"), name)
    return sequence


def _in_step(items: Iterable[Node], phases: Node, name: str) -> Node:
    sequence = add_named("vtkMRMLSequenceNode", name)
    sequence.SetIndexName(phases.GetIndexName())
    sequence.SetIndexUnit(phases.GetIndexUnit())
    sequence.SetIndexType(phases.GetIndexType())
    for item, value in zip(items, index_values(phases), strict=True):
        item.SetAttribute(CARRIED, "1")  # A proxy takes over its item's attributes.
        sequence.SetDataNodeAtValue(item, value)
    return sequence


def _identity() -> Node:
    node = slicer.vtkMRMLTransformNode()
    node.SetMatrixTransformFromParent(vtk.vtkMatrix4x4())
    return node


def _segmentations(paths: Iterable[Path]) -> Iterator[Node]:
    """Slicer reads one only into the scene, and a sequence keeps a copy. A failed phase has no file."""
    for path in paths:
        node = add_segmentation(path, "Contours") if path.exists() else add_named("vtkMRMLSegmentationNode", "Contours")
        yield node
        remove_whole(node)


def _points(places: np.ndarray, labels: list[str]) -> Node:
    node = slicer.vtkMRMLMarkupsFiducialNode()
    for place, label in zip(places, labels, strict=True):
        if np.isfinite(place).all():
            node.AddControlPoint(*place, label)
    node.SetLocked(True)
    return node


def _paths(places: np.ndarray, name: str, *, is_closed: bool) -> Node:
    """One line for each point, through its places in the phases' order."""
    mesh, lines = vtk.vtkPolyData(), vtk.vtkCellArray()
    count, length = places.shape[:2]
    for point in range(count):
        own = list(range(point * length, (point + 1) * length))
        lines.InsertNextCell(len(own) + is_closed, own + own[:is_closed])
    mesh.SetPoints(vtk_points(places))
    mesh.SetLines(lines)
    model = add_named("vtkMRMLModelNode", name)
    model.SetAndObservePolyData(mesh)
    model.CreateDefaultDisplayNodes()
    model.GetDisplayNode().SetColor(1, 0.8, 0)
    model.GetDisplayNode().SetLineWidth(2)
    return model
