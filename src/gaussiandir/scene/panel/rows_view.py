"""Some columns of a workflow's summary."""

from collections.abc import Mapping, Sequence
from typing import Any

from gaussiandir.scene.panel import widgets


class RowsView:
    def __init__(self, headings: Mapping[str, str]) -> None:
        self._keys = list(headings)
        self.table = widgets.table(list(headings.values()))
        self.table.visible = False

    def show(self, rows: Sequence[Mapping[str, Any]]) -> None:
        widgets.show_rows(self.table, [[_text(row[key]) for key in self._keys] for row in rows])
        self.table.visible = bool(rows)


def _text(value: object) -> str:
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
