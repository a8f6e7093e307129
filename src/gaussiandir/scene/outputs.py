"""Turning a worker's products into named nodes. Each run gets nodes of its own, so none replaces an earlier result."""

import json
from itertools import count

import numpy as np
import slicer
import vtk

from gaussiandir.results.control_points import ControlPoints
from gaussiandir.results.report import STATUSES, is_linear
from gaussiandir.scene import scene_result as contract
from gaussiandir.scene.checksums import checksums_of
from gaussiandir.scene.nodes import LPS_TO_RAS, add_named, savable
from gaussiandir.scene.scene_result import Node, SceneResult
from gaussiandir.scene.selection import Selection
from gaussiandir.scene.worker import Products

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
    """A result from a folder may lack its fixed or its moving volume, and then needs a `name`."""
    fixed, moving, report = selection.fixed, selection.moving, products.report
    stem = savable(name or f"{moving.GetName()} to {fixed.GetName()}") + ("" if refined is None else " refined")
    stem += ("" if report["method"] == "gaussian" else f" {report['method']}") + " reduced" * bool(
        report.get("preview")
    )
    verdict = verdict_mark(report["status"])
    stem = _numbered(stem)
    # Many modules offer only the nodes of the linear class, and take whatever is in one for a matrix.
    node_class = "vtkMRMLLinearTransformNode" if is_linear(report) else "vtkMRMLTransformNode"
    transform = add_named(node_class, stem + verdict)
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
        if output in products.volumes:
            references[role] = add_named(products.volumes[output].GetClassName(), f"{stem} {suffix}{verdict}")
            _fill_volume(references[role], products.volumes[output])
            _set_display(references[role], output, moving)
    if products.gaussians:
        references[contract.GAUSSIANS] = add_named("vtkMRMLTableNode", f"{stem} Gaussians")
        _fill_table(references[contract.GAUSSIANS], products.gaussians)
    if products.matches is not None:
        table = add_named("vtkMRMLTableNode", f"{stem} matches")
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


def published_volume(source: Node, name: str) -> Node:
    """A worker's hidden volume, as a new node of the user's."""
    volume = add_named("vtkMRMLScalarVolumeNode", name)
    _fill_volume(volume, source)
    volume.CreateDefaultDisplayNodes()
    return volume


def _numbered(stem: str) -> str:
    """So that all nodes of a second run carry the same number, whatever its verdict."""
    taken = {node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLTransformNode")}
    stems = (stem if number == 1 else f"{stem} run {number}" for number in count(1))
    return next(each for each in stems if taken.isdisjoint(each + verdict_mark(status) for status in STATUSES))


def _hand_over(earlier: Node, successor: Node) -> None:
    """What the earlier result aligned, its successor aligns."""
    successor.SetAndObserveTransformNodeID(earlier.GetTransformNodeID())
    for node in slicer.util.getNodesByClass("vtkMRMLTransformableNode"):
        if node.GetParentTransformNode() is earlier:
            node.SetAndObserveTransformNodeID(successor.GetID())


def _fill_volume(volume: Node, source: Node) -> None:
    image = vtk.vtkImageData()
    image.ShallowCopy(source.GetImageData())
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
