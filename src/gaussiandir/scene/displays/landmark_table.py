"""The landmarks' errors as a table node, worst first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.scene_result import Node

_ROLE = "landmark errors"
_LEFT_OUT = "GaussianDIR.GuidanceLeftOut"


class LandmarkRow(NamedTuple):
    """Distances in the result's unit, after and before registration. `index` counts from 0 in the point lists."""

    name: str
    error: float
    before: float
    index: int  # type: ignore[assignment]


def headings(unit: str) -> list[str]:
    return ["Landmark", f"Error ({unit})", f"Before ({unit})", "Point", "R", "A", "S"]


def write(
    group: NodeGroup,
    names: Sequence[str],
    errors: np.ndarray,
    before: np.ndarray,
    points: np.ndarray,
    guided: np.ndarray,
    unit: str,
) -> None:
    """`guided` covers the whole point lists, and is true for the pairs that the other arguments leave out."""
    order = np.argsort(-errors, kind="stable")
    table, labels = vtk.vtkTable(), vtk.vtkStringArray()
    labels.SetName(headings(unit)[0])
    for index in order:
        labels.InsertNextValue(names[index])
    table.AddColumn(labels)
    numbers = errors, before, np.flatnonzero(~guided).astype(np.int32) + 1, *points.T
    for name, values in zip(headings(unit)[1:], numbers, strict=True):
        column = numpy_to_vtk(values[order], deep=True)
        column.SetName(name)
        table.AddColumn(column)
    node = group.ensure(_ROLE, "vtkMRMLTableNode", _ROLE)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(False)
    node.SetLocked(True)
    node.SetAttribute(_LEFT_OUT, str(np.count_nonzero(guided)))


def left_out(group: NodeGroup) -> int:
    node = group.get(_ROLE)
    return 0 if node is None else int(node.GetAttribute(_LEFT_OUT) or 0)


def rows(group: NodeGroup, unit: str) -> list[LandmarkRow]:
    return [
        LandmarkRow(name.ToString(), error.ToDouble(), before.ToDouble(), point.ToInt() - 1)
        for name, error, before, point in _cells(group, headings(unit)[:4])
    ]


def positions(group: NodeGroup) -> np.ndarray:
    """Each row's fixed landmark."""
    return np.array([[cell.ToDouble() for cell in row] for row in _cells(group, "RAS")])


def _cells(group: NodeGroup, columns: Sequence[str]) -> list[list[Node]]:
    if (node := group.get(_ROLE)) is None:
        return []
    table = node.GetTable()
    return [[table.GetValueByName(row, column) for column in columns] for row in range(table.GetNumberOfRows())]
