"""A sequence node, and what is drawn on its reference phase, as files.

The phases are registered in their own coordinates, and the outputs then go under the transform that displays them.
"""

from pathlib import Path
from typing import Any

import slicer
import vtk

from gaussiandir.errors import InputError
from gaussiandir.io.points.point_list import PointList
from gaussiandir.scene import checks
from gaussiandir.scene.choices import is_path
from gaussiandir.scene.displays.world import own_points
from gaussiandir.scene.jobs.job import whole_path
from gaussiandir.scene.node_files import write_node, write_structures
from gaussiandir.scene.nodes import LPS_TO_RAS
from gaussiandir.scene.reslice import own_grid, transformed
from gaussiandir.scene.scene_result import Node
from gaussiandir.sequence.naming import folder_names

# Marks our sequence of transforms, under whose proxy a user puts the phases to hold them still.
STILL = "GaussianDIR.HoldsStill"


def index_values(sequence: Node) -> list[str]:
    return [sequence.GetNthIndexValue(item) for item in range(sequence.GetNumberOfDataNodes())]


def browser_of(sequence: Node) -> Node:
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def display_parent(sequence: Node) -> Node:
    browser = sequence and browser_of(sequence)
    return _parent(proxy) if (proxy := browser and browser.GetProxyNode(sequence)) else None


def check_sequence(sequence: Node) -> None:
    checks.check_in_scene(sequence, "sequence")
    if not sequence.IsA("vtkMRMLSequenceNode") or sequence.GetNumberOfDataNodes() < 2:
        raise InputError(f"“{sequence.GetName()}” is not a sequence of two or more phases. Choose one that is.")
    phases = [sequence.GetNthDataNode(item) for item in range(sequence.GetNumberOfDataNodes())]
    for phase in phases:
        checks.check_volume(phase, "phase's")
    if not all(own_grid(phase).matches(own_grid(phases[0])) for phase in phases):
        raise InputError("The phases of this sequence differ in size or place. Save them as files, and give those.")


def written(sequence: Node, reference: str | None, contours: Any, points: Any, folder: Path) -> dict[str, Any]:
    """Arguments for `register_sequence`. Without a `sequence`, the phases are files and lie in the world."""
    from gaussiandir.io.points.point_files import write_points

    arguments, parent = {"reference": reference, "contours": contours, "points": points}, display_parent(sequence)
    nodes = {name: arguments[name] for name in ("contours", "points") if arguments[name] is not None}
    arguments |= {name: whole_path(nodes.pop(name)) for name in list(nodes) if is_path(nodes[name])}
    if nodes and reference is None:
        raise InputError(f"Choose the reference phase: the one on which the {' and '.join(nodes)} were drawn.")
    for name, node in nodes.items():
        checks.check_in_scene(node, f"choice of {name}")
        _check_shows_reference(node, sequence, str(reference))
        own_to_phases = vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(_parent(node), parent, own_to_phases)
        if name == "contours":
            arguments[name] = write_structures(node, own_to_phases, folder / name)
        else:
            places = transformed(own_to_phases, own_points(node, "points to follow")) * LPS_TO_RAS
            labels = tuple(map(node.GetNthControlPointLabel, range(len(places))))
            write_points(PointList(places, labels), path := folder / "points.mrk.json")
            arguments[name] = str(path)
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
