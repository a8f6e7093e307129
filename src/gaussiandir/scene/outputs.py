"""Turning a worker's products into named nodes. A rerun of the same pair takes over the earlier run's nodes."""

import json

import numpy as np
import slicer
import vtk

from gaussiandir.io.control_points import ControlPoints
from gaussiandir.io.report import is_linear
from gaussiandir.scene import scene_result as contract
from gaussiandir.scene.checksums import checksums_of
from gaussiandir.scene.nodes import LPS_TO_RAS, add_named, is_under, remove_whole, savable
from gaussiandir.scene.scene_result import Node, SceneResult
from gaussiandir.scene.selection import Selection
from gaussiandir.scene.worker import Products

# A node that no longer has the name it was given has been claimed by the user, and is left alone.
_GIVEN_NAME = "GaussianDIR.GivenName"
_VOLUMES = {
    "warped": (contract.WARPED, "warped"),
    "jacobian": (contract.JACOBIAN, "Jacobian"),
    "magnitude": (contract.MAGNITUDE, "displacement"),
}


def publish(
    products: Products,
    selection: Selection,
    refined: SceneResult | None = None,
    name: str = "",
    kind: type[SceneResult] = SceneResult,
) -> SceneResult:
    """A refinement gets nodes of its own, so that the user can go back to the result that it `refined`.

    A result from a folder may lack its fixed or its moving volume, and then needs a `name`.
    """
    fixed, moving, report = selection.fixed, selection.moving, products.report
    stem = savable(name or f"{moving.GetName()} to {fixed.GetName()}") + ("" if refined is None else " refined")
    stem += ("" if report["method"] == "gaussian" else f" {report['method']}") + " reduced" * bool(
        report.get("preview")
    )
    verdict = verdict_mark(report["status"])
    earlier = None if refined or name else _earlier_transform(selection, report["method"], kind)
    # Many modules offer only the nodes of the linear class, and take whatever is in one for a matrix.
    node_class = "vtkMRMLLinearTransformNode" if is_linear(report) else "vtkMRMLTransformNode"
    if earlier is not None and earlier.GetClassName() != node_class:
        earlier = _replaced(earlier, node_class)
    transform = _output(earlier, node_class, stem + verdict)
    transform.SetAndObserveTransformNodeID(None)
    fixed_to_moving = products.transform.GetTransformFromParent()
    transform.SetAndObserveTransformFromParent(fixed_to_moving)
    for role in ("fixed", "moving"):
        report[role] |= {"path": None, "mask": None}  # They were temporary files.
    if refined is not None:
        _hand_over(refined.transform, transform)
    report["moving"]["under_transform"] = (moving and moving.GetParentTransformNode()) not in (None, transform)
    report["initial_transform"] = refined is None and selection.initial_transform is not None
    report["refined"] = refined is not None

    references = {
        contract.FIXED: fixed,
        contract.MOVING: moving,
        transform.GetFixedNodeReferenceRole(): fixed,
        transform.GetMovingNodeReferenceRole(): moving,
    }
    for role, key in contract.MASKS.items():
        references[key] = mask = getattr(selection, f"{role}_mask")
        transform.SetAttribute(key, None if mask is None else json.dumps(getattr(selection, f"{role}_segment")))
    for output, (role, suffix) in _VOLUMES.items():
        earlier = transform.GetNodeReference(role)
        references[role] = None
        if output in products.volumes:
            references[role] = _output(earlier, products.volumes[output].GetClassName(), f"{stem} {suffix}{verdict}")
            _fill_volume(references[role], products.volumes[output])
            _set_display(references[role], output, moving)
        elif _is_unclaimed(earlier):
            remove_whole(earlier)  # It would contradict the new transform.
    earlier, references[contract.GAUSSIANS] = transform.GetNodeReference(contract.GAUSSIANS), None
    if products.gaussians:
        references[contract.GAUSSIANS] = _output(earlier, "vtkMRMLTableNode", f"{stem} Gaussians")
        _fill_table(references[contract.GAUSSIANS], products.gaussians)
    elif _is_unclaimed(earlier):
        remove_whole(earlier)
    if products.matches is not None:
        table = _output(transform.GetNodeReference(contract.MATCHES), "vtkMRMLTableNode", f"{stem} matches")
        slicer.util.updateTableFromArray(table, products.matches, list(contract.MATCH_COLUMNS))
        table.SetLocked(True)
        references[contract.MATCHES] = table
    for role, node in references.items():
        transform.SetNodeReferenceID(role, None if node is None else node.GetID())
    transform.SetAttribute(contract.REPORT, json.dumps(report))
    transform.SetAttribute(contract.CHECKSUMS, json.dumps(products.checksums or checksums_of(selection)))
    transform.SetAttribute(kind.VERSION_KEY, str(contract.FORMAT_VERSION))
    return kind(transform)


def verdict_mark(status: str) -> str:
    """For the end of a name, so that the verdict shows in every other module too."""
    return "" if status == "ok" else f" ({status})"


def retract(selection: Selection, method: str, kind: type[SceneResult]) -> None:
    """Remove the nodes that a rerun would have taken over, had it found a result."""
    if (transform := _earlier_transform(selection, method, kind)) is not None:
        for node in (*map(transform.GetNodeReference, (contract.WARPED, contract.MATCHES)), transform):
            if _is_unclaimed(node):
                remove_whole(node)


def published_volume(source: Node, name: str) -> Node:
    """A worker's hidden volume, as a new node of the user's."""
    volume = add_named("vtkMRMLScalarVolumeNode", name)
    _fill_volume(volume, source)
    volume.CreateDefaultDisplayNodes()
    return volume


def _replaced(earlier: Node, node_class: str) -> Node:
    """A transform of another class, with the earlier one's name and outputs."""
    successor = add_named(node_class, name := earlier.GetName())
    for role in (*(role for role, _ in _VOLUMES.values()), contract.GAUSSIANS):
        successor.SetNodeReferenceID(role, earlier.GetNodeReferenceID(role))
    _hand_over(earlier, successor)
    remove_whole(earlier)
    successor.SetName(name)
    successor.SetAttribute(_GIVEN_NAME, name)
    return successor


def _hand_over(earlier: Node, successor: Node) -> None:
    """What the earlier result aligned, its successor aligns."""
    successor.SetAndObserveTransformNodeID(earlier.GetTransformNodeID())
    for node in slicer.util.getNodesByClass("vtkMRMLTransformableNode"):
        if node.GetParentTransformNode() is earlier:
            node.SetAndObserveTransformNodeID(successor.GetID())


def _is_unclaimed(node: Node) -> bool:
    return node is not None and node.GetName() == node.GetAttribute(_GIVEN_NAME)


def _earlier_transform(selection: Selection, method: str, kind: type[SceneResult]) -> Node:
    """One that this run started from must stay: replacing it would move the ground under the new result."""
    for transform in slicer.util.getNodesByClass("vtkMRMLTransformNode"):
        if (
            _is_unclaimed(transform)
            and transform.GetAttribute(kind.VERSION_KEY)
            and transform.GetNodeReference(contract.FIXED) is selection.fixed
            and transform.GetNodeReference(contract.MOVING) is selection.moving
            and json.loads(transform.GetAttribute(contract.REPORT))["method"] == method
            and not any(node is transform or is_under(node, transform) for node in selection.nodes.values())
        ):
            return transform
    return None


def _output(earlier: Node, class_name: str, name: str) -> Node:
    node = earlier if _is_unclaimed(earlier) else add_named(class_name, name)
    if node.GetName() != name and slicer.mrmlScene.GetFirstNodeByName(name) is None:
        node.SetName(name)
    elif not node.GetName().startswith(f"{name}_") and node.GetName() != name:
        node.SetName(slicer.mrmlScene.GetUniqueNameByString(name))
    node.SetAttribute(_GIVEN_NAME, node.GetName())
    return node


def _fill_volume(volume: Node, source: Node) -> None:
    image = vtk.vtkImageData()
    image.ShallowCopy(source.GetImageData())
    volume.SetAndObserveTransformNodeID(None)
    volume.CopyOrientation(source)
    volume.SetVoxelVectorType(source.GetVoxelVectorType())
    volume.SetAndObserveImageData(image)


def _set_display(volume: Node, output: str, moving: Node) -> None:
    volume.CreateDefaultDisplayNodes()
    display, like = volume.GetDisplayNode(), moving and moving.GetDisplayNode()
    if output == "warped":
        if like is not None and like.IsA("vtkMRMLScalarVolumeDisplayNode"):
            display.AutoWindowLevelOff()
            display.SetWindowLevel(like.GetWindow(), like.GetLevel())
        return
    colours, top = ("DivergingBlueRed", 2) if output == "jacobian" else ("Viridis", _largest(volume))
    colour_scale(volume, colours, 0, top)


def colour_scale(volume: Node, colours: str, low: float, high: float) -> None:
    display = volume.GetDisplayNode()
    display.SetAndObserveColorNodeID(f"vtkMRMLColorTableNodeFile{colours}.txt")
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(low, high)


def _largest(volume: Node) -> float:
    return max(float(volume.GetImageData().GetScalarRange()[1]), 1e-6)


def _fill_table(table: Node, gaussians: ControlPoints) -> None:
    linear, shift = gaussians.affine[:3, :3], gaussians.affine[:3, 3]
    motion = (gaussians.centres + gaussians.translations) @ linear.T + shift - gaussians.centres
    axes = (gaussians.axes.transpose(0, 2, 1) * LPS_TO_RAS).reshape(-1, 9)
    numbers = np.column_stack([gaussians.centres * LPS_TO_RAS, gaussians.widths, motion * LPS_TO_RAS, axes])
    parts = vtk.vtkStringArray()
    parts.SetName(contract.GAUSSIAN_COLUMNS[-1])
    for part in gaussians.parts.tolist():
        parts.InsertNextValue(part)
    was_modifying = table.StartModify()
    slicer.util.updateTableFromArray(table, numbers, [*contract.GAUSSIAN_COLUMNS[:-1], *contract.AXIS_COLUMNS])
    table.AddColumn(parts)
    table.SetLocked(True)
    table.EndModify(was_modifying)
