"""The user's guidance points: their two lists, and whether they can guide a registration or refine one."""

import slicer

from gaussiandir.errors import InputError
from gaussiandir.results.report import ROLES
from gaussiandir.scene.nodes import add_named, is_under
from gaussiandir.scene.scene_result import VERSION, Node, SceneResult
from gaussiandir.scene.selection import Selection

POINT_LIST = "vtkMRMLMarkupsFiducialNode"
_COLOURS = {"fixed": (1.0, 0.85, 0.1), "moving": (0.2, 0.85, 1.0)}


def add_list(role: str, volume: Node) -> Node:
    points = add_named(POINT_LIST, f"{volume.GetName()} guidance")
    points.SetControlPointLabelFormat(f"{role[0].upper()}%d")
    points.CreateDefaultDisplayNodes()
    points.GetDisplayNode().SetColor(_COLOURS[role])
    points.GetDisplayNode().SetSelectedColor(_COLOURS[role])
    return points


def placed_rows(points: Node) -> list[int]:
    """Without the point that follows the mouse while the user is placing one."""
    rows = range(points.GetNumberOfControlPoints() if points is not None and points.IsA(POINT_LIST) else 0)
    return [row for row in rows if points.GetNthControlPointPositionStatus(row) == points.PositionDefined]


def counts(selection: Selection) -> tuple[int, int]:
    return len(placed_rows(selection.fixed_guidance)), len(placed_rows(selection.moving_guidance))


def check_lists(selection: Selection) -> None:
    """What must hold before a point is added, too."""
    lists = selection.fixed_guidance, selection.moving_guidance
    for role, points in zip(ROLES, lists, strict=True):
        if points is not None and not points.IsA(POINT_LIST):
            raise InputError(f"“{points.GetName()}” is not a point list. Choose another list of {role} guidance.")
    if lists[0] is not None and lists[0] is lists[1]:
        raise InputError("The fixed and moving guidance are the same list. Choose one list for each volume.")
    if not placed_rows(lists[1]):
        return
    # Such points may have been placed before the volume was aligned, or after, and nothing tells which.
    for transform in slicer.util.getNodesByClass("vtkMRMLTransformNode"):
        if transform.GetAttribute(VERSION) and is_under(selection.moving, transform) != is_under(lists[1], transform):
            raise InputError(
                f"Only one of the moving volume and its guidance points is under “{transform.GetName()}”. "
                "Put both under it, or neither."
            )


def check_pairs(selection: Selection) -> None:
    check_lists(selection)
    for points in (selection.fixed_guidance, selection.moving_guidance):
        for row in range(0 if points is None else points.GetNumberOfControlPoints()):
            if points.GetNthControlPointPositionStatus(row) not in (points.PositionDefined, points.PositionPreview):
                raise InputError(f"Point {row + 1} of “{points.GetName()}” has no position. Place it, or delete it.")
    fixed, moving = counts(selection)
    if fixed != moving:
        raise InputError(
            f"The guidance lists have different lengths, {fixed} and {moving}. Place the missing point, or remove one."
        )


def check_refinable(selection: Selection, result: SceneResult | None) -> SceneResult:
    if result is None:
        raise InputError("There is no result to refine. Register first.")
    if result.fixed is not selection.fixed or result.moving is not selection.moving:
        raise InputError("The result was made for other volumes. Choose those, or register these first.")
    if not any(counts(selection)):
        raise InputError("There are no guidance points. Place a pair where the result is wrong.")
    return result
