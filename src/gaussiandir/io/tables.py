"""Delimited text: read as people and spreadsheets save it, and written so that no text can become a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gaussiandir.io.points.point_list import UnusablePoints

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)*\.?|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = {".": re.compile(r"[+-]?\d{1,3}(,\d{3})+\.\d+"), ",": re.compile(r"[+-]?\d{1,3}(\.\d{3})+,\d+")}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/?[AV]")  # Such as #REF!, in any language.
_FORMULA = re.compile(r"'*[=+\-@]")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    starts_quoted: bool = False

    @property
    def is_comment(self) -> bool:
        if self.starts_quoted and self.number_count >= 2:  # a name; spreadsheets quote whole comments too
            return False
        return self.cells[0].startswith(("#", "//", "%")) and not _SPREADSHEET_ERROR.fullmatch(self.cells[0])

    @property
    def number_count(self) -> int:
        return sum(map(is_number, self.cells))

    @property
    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace("−", "-")))


def split_rows(text: str, delimiter: str) -> list[Row]:
    """The rows that are not empty. A space as delimiter stands for any run of white space."""
    # A quotation mark in a comment must not open a cell.
    lines = [line.replace('"', "") if line.lstrip().startswith("#") else line for line in text.split("\n")]
    if delimiter == " ":
        lines = [re.sub(r"\s", " ", line).strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip() for cell in cells], lines[line - 1].lstrip().startswith('"')))
            line = reader.line_num + 1
    except csv.Error as error:
        raise UnusablePoints(f"cannot split it into cells ({error}). Check its quotation marks.", line) from error
    return [row for row in rows if row.filled]


def split_by_best_delimiter(text: str) -> tuple[list[Row], str]:
    """The rows under the delimiter that uncovers the most points, and that delimiter."""
    splits, failures = [], []
    for delimiter in "\t;| ,":
        try:
            rows = split_rows(text, delimiter)
        except UnusablePoints as failure:
            failures.append(failure)
            continue
        whole = [row for row in rows if not row.is_comment and not _starts_unsplit(row)]
        counts = [count for row in whole if (count := row.number_count) >= 2]
        # Spaces and commas also occur inside cells, so the other delimiters win a tie.
        splits.append(((len(counts), delimiter not in " ,", sum(counts)), rows, delimiter))
    score, rows, delimiter = max(splits, key=lambda split: split[0], default=((0,), [], ""))
    if score[0] == 0 and failures:
        raise max(failures, key=lambda failure: failure.line or 0)
    return rows, delimiter


def _starts_unsplit(row: Row) -> bool:
    """Whether the first cell still holds several coordinates, so that the row's numbers come from a name."""
    return not is_number(row.cells[0]) and bool(re.match(r"[+-]?\d+\.\d+[,\t][+-]?\d", row.cells[0]))


def parse_numbers(rows: Sequence[Row], columns: Sequence[int], delimiter: str) -> np.ndarray:
    """The finite numbers in `columns`, which must all use the same decimal mark."""
    cells = [(row.line, row.cell(column).replace("−", "-")) for row in rows for column in columns]
    for line, cell in cells:
        if not is_number(cell):
            found = f"{cell[:40]!r} is not a number" if cell else "a coordinate is missing"
            raise UnusablePoints(f"{found}. Correct it, or start the line with # to skip it.", line)
    mark = _decimal_mark(cells, delimiter)
    return np.array([_parse_number(cell, mark, line) for line, cell in cells]).reshape(len(rows), len(columns))


def _decimal_mark(cells: list[tuple[int, str]], delimiter: str) -> str:
    commas = [(line, cell) for line, cell in cells if cell.rfind(",") > cell.rfind(".")]
    points = [(line, cell) for line, cell in cells if cell.rfind(".") > cell.rfind(",")]
    if commas and points:
        (line, cell), (other_line, other) = (
            (commas[0], points[0]) if len(commas) < len(points) else (points[0], commas[0])
        )
        raise UnusablePoints(
            f"{cell!r} and {other!r} (line {other_line}) have different decimal marks. "
            "Use one throughout, and no thousands separators.",
            line,
        )
    # Spreadsheets separate with semicolons just where the comma is the decimal mark.
    if commas and delimiter != ";" and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        raise UnusablePoints(
            f"{cell!r} could mean {cell.replace(',', '.')} or {cell.replace(',', '')}. "
            "Use decimal points, and no thousands separators.",
            line,
        )
    return "," if commas else "."


def _parse_number(cell: str, mark: str, line: int) -> float:
    digits = cell.replace("," if mark == "." else ".", "") if _GROUPED[mark].fullmatch(cell) else cell
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UnusablePoints(f"{cell[:40]!r} is not a finite number. Correct it, or remove the point.", line)
    return value


def cell_for_name(name: str) -> str:
    """`name` on one line, behind an apostrophe if a spreadsheet would run it as a formula."""
    name = re.sub(r"[\0-\x1f]+", " ", name).strip()
    return f"'{name}" if _FORMULA.match(name) else name


def name_in_cell(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def join_rows(rows: Iterable[Sequence[object]], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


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
