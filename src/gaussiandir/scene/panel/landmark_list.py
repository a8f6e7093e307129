"""The landmarks' errors, worst first, with their mean above them."""

from collections.abc import Callable
from statistics import fmean

import qt

from gaussiandir.scene.displays import LandmarkRow
from gaussiandir.scene.displays.landmark_table import headings
from gaussiandir.scene.panel import widgets

_ROWS_IN_VIEW = 5


class LandmarkList:
    def __init__(self, on_choice: Callable[[int], object], unit: str) -> None:
        self._unit, columns = unit, headings(unit)[:3]
        self._rows: list[LandmarkRow] = []
        self.summary = widgets.label()
        self.table = table = qt.QTableWidget()
        table.toolTip = "Click a landmark to go to it."
        table.columnCount = len(columns)
        table.setHorizontalHeaderLabels(columns)
        table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        table.setSelectionMode(qt.QAbstractItemView.SingleSelection)
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        table.verticalHeader().visible = False
        table.verticalHeader().defaultSectionSize = row_height = table.fontMetrics().height() + 8
        table.setFixedHeight((_ROWS_IN_VIEW + 1) * row_height + 6)
        table.connect("cellClicked(int,int)", lambda row, _: on_choice(row))

    def show(self, rows: list[LandmarkRow], left_out: int) -> None:
        self.table.visible = self.summary.visible = bool(rows)
        if rows:
            after, before = fmean(row.error for row in rows), fmean(row.before for row in rows)
            note = f". Left out: {left_out} that guided the result." if left_out else ""
            self.summary.text = (
                f"Mean error {after:.2f} {self._unit}, from {before:.2f} {self._unit} ({len(rows)} points){note}"
            )
        if rows == self._rows:
            return
        self._rows = rows
        self.table.rowCount = len(rows)
        for number, row in enumerate(rows):
            for column, text in enumerate((row.name, f"{row.error:.2f}", f"{row.before:.2f}")):
                self.table.setItem(number, column, qt.QTableWidgetItem(text))
