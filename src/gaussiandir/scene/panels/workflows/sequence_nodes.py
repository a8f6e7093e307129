"""A sequence and what is drawn on it as files, and its registration as nodes that play in step with it.

The phases are registered in their own coordinates, and the outputs then go under the transform that displays them.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from gaussiandir.errors import InputError
from gaussiandir.io.result_members import PHASE_CONTOURS, PHASES, TRANSFORM
from gaussiandir.io.tables import name_in_cell
from gaussiandir.scene.core.checks import check_in_scene, check_volume
from gaussiandir.scene.core.choices import is_path, whole_path
from gaussiandir.scene.core.node_files import (
    add_segmentation,
    read_transform,
    read_volume,
    write_markups,
    write_node,
    write_structures,
)
from gaussiandir.scene.core.nodes import LPS_TO_RAS, add_named, own_grid, remove_whole, transformed, vtk_points
from gaussiandir.scene.core.outputs import colour_scale, csv_rows, published_volume, verdict_mark
from gaussiandir.scene.core.result import CARRIED, Node
from gaussiandir.scene.core.run import Outcome
from gaussiandir.scene.core.worker import WorkerError
from gaussiandir.scene.core.world import own_points
from gaussiandir.scene.displays.colours import BOTTOM_LEFT, show_legend
from gaussiandir.sequence.naming import folder_names

# Marks our sequence of transforms, under whose proxy a user puts the phases to hold them still.
STILL = "GaussianDIR.HoldsStill"
_MOST_VENTILATION = 0.5


def index_values(sequence: Node) -> list[str]:
    return [sequence.GetNthIndexValue(item) for item in range(sequence.GetNumberOfDataNodes())]


def _browser_of(sequence: Node) -> Node:
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def display_parent(sequence: Node) -> Node:
    browser = sequence and _browser_of(sequence)
    return _parent(proxy) if (proxy := browser and browser.GetProxyNode(sequence)) else None


def check_sequence(sequence: Node) -> None:
    check_in_scene(sequence, "sequence")
    if not sequence.IsA("vtkMRMLSequenceNode") or sequence.GetNumberOfDataNodes() < 2:
        raise InputError(f"“{sequence.GetName()}” is not a sequence of two or more phases. Choose one that is.")
    phases = [sequence.GetNthDataNode(item) for item in range(sequence.GetNumberOfDataNodes())]
    for phase in phases:
        check_volume(phase, "phase's")
    if not all(own_grid(phase).matches(own_grid(phases[0])) for phase in phases):
        raise InputError("The phases of this sequence differ in size or place. Save them as files, and give those.")


def write_sequence(sequence: Node, reference: str | None, contours: Any, points: Any, folder: Path) -> dict[str, Any]:
    """Arguments for `register_sequence`. Without a `sequence`, the phases are files and lie in the world."""
    arguments, parent = {"reference": reference, "contours": contours, "points": points}, display_parent(sequence)
    nodes = {name: arguments[name] for name in ("contours", "points") if arguments[name] is not None}
    arguments |= {name: whole_path(nodes.pop(name)) for name in list(nodes) if is_path(nodes[name])}
    if nodes and reference is None:
        raise InputError(f"Choose the reference phase: the one on which the {' and '.join(nodes)} were drawn.")
    for name, node in nodes.items():
        check_in_scene(node, f"choice of {name}")
        _check_shows_reference(node, sequence, str(reference))
        own_to_phases = vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(_parent(node), parent, own_to_phases)
        if name == "contours":
            arguments[name] = write_structures(node, own_to_phases, folder / name)
        else:
            places = transformed(own_to_phases, own_points(node, "points to follow"))
            arguments[name] = str(write_markups(node, places, folder / name))
    if sequence is not None:
        check_sequence(sequence)
        values, storage = index_values(sequence), slicer.vtkMRMLVolumeSequenceStorageNode()
        if reference is not None and str(reference) not in values:
            raise InputError(f"The sequence has no phase “{reference}”. Choose among {', '.join(values)}.")
        arguments["reference"] = folder_names(len(values), values)[values.index(str(reference or values[0]))]
        storage.SetUseCompression(False)
        arguments["phases"] = write_node(sequence, storage, folder / "phases.seq.nrrd")
    return arguments


def _check_shows_reference(node: Node, sequence: Node, reference: str) -> None:
    """What plays in step with the phases holds only the displayed phase's contours or points."""
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(node)
    if browser and sequence and browser.IsSynchronizedSequenceNode(sequence, True):
        shown = browser.GetMasterSequenceNode().GetNthIndexValue(browser.GetSelectedItemNumber())
        if shown != reference:
            raise InputError(
                f"“{node.GetName()}” changes with the phase, and shows phase {shown}. "
                f"Go to the reference phase, {reference}, in the Sequences toolbar."
            )


def _parent(node: Node) -> Node:
    parent = node.GetParentTransformNode()
    browser = parent and slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(parent)
    return _parent(parent) if browser and browser.GetSequenceNode(parent).GetAttribute(STILL) else parent


def publish_sequence(summary: dict[str, Any], out: Path, phases: Node, job_folder: Path) -> Outcome:
    """Without `phases`, the worker has left them in the job's folder."""
    names, files = [row["name"] for row in summary["phases"]], summary["files"]
    phases = _loaded_phases(names, job_folder) if phases is None else phases
    if phases.GetNumberOfDataNodes() != len(names):
        raise WorkerError("The sequence gained or lost phases while it was registered. Register it again.")
    parent, mark, stem = display_parent(phases), verdict_mark(summary["status"]), phases.GetName()
    if (browser := _browser_of(phases)) is None:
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
