"""Tables for spreadsheets, in which no text can become a formula."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gaussiandir.io.point_cells import cell_for_name, join_rows


def write_spreadsheet(rows: Iterable[Mapping[str, object]], columns: Sequence[str], path: Path) -> None:
    """CSV in UTF-8, with numbers at full precision. A value that is None or absent leaves its cell empty."""
    table = [columns, *([row.get(column) for column in columns] for row in rows)]
    text = join_rows(([_cell(value) for value in row] for row in table), ",")
    path.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def _cell(value: object) -> object:
    if not isinstance(value, str | Path):
        return value
    # Where the comma is the decimal mark, a spreadsheet starts a new cell at each semicolon.
    return re.sub(r';(?=[\s"]*[=+\-@])', ";'", cell_for_name(str(value)))
