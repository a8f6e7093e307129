"""Rows of a workflow's summary as a table node."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import vtk

from gaussiandir.io.tables import cell_for_name
from gaussiandir.scene.nodes import add_named
from gaussiandir.scene.scene_result import Node


def csv_rows(path: str | Path) -> list[dict[str, str]]:
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def add_table(name: str, rows: Sequence[Mapping[str, Any]]) -> Node:
    """A missing number is NaN. Slicer saves a table for spreadsheets, so no text may pass for a formula."""
    table = add_named("vtkMRMLTableNode", name)
    for heading in rows[0] if rows else ():
        values = [row.get(heading) for row in rows]
        is_text = any(isinstance(value, str) for value in values)
        column = vtk.vtkStringArray() if is_text else vtk.vtkDoubleArray()
        column.SetName(heading)
        for value in values:
            column.InsertNextValue(cell_for_name(value or "") if is_text else math.nan if value is None else value)
        table.GetTable().AddColumn(column)
    table.SetUseColumnTitleAsColumnHeader(True)
    table.SetLocked(True)
    return table
