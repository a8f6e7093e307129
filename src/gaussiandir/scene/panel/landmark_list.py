"""The landmarks' errors, worst first, with their mean above them."""

from collections.abc import Callable
from statistics import fmean

from gaussiandir.scene.displays import LandmarkRow
from gaussiandir.scene.displays.landmark_table import headings
from gaussiandir.scene.panel import widgets


class LandmarkList:
    def __init__(self, on_choice: Callable[[int], object], unit: str) -> None:
        self._unit, columns = unit, headings(unit)[:3]
        self._rows: list[LandmarkRow] = []
        self.summary = widgets.label()
        self.table = table = widgets.table(columns)
        table.toolTip = "Click a landmark to go to it."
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
        widgets.show_rows(self.table, [(row.name, f"{row.error:.2f}", f"{row.before:.2f}") for row in rows])
