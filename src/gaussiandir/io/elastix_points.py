"""The point files that elastix and transformix read and write."""

import re

from gaussiandir.io.point_cells import Row, parse_numbers, split_rows
from gaussiandir.io.point_list import PointList, UnusablePoints

_INPUT_START = re.compile(r"\s*(point|index)\s+(\d{1,9})[ \t]*$", re.IGNORECASE | re.MULTILINE)
_OUTPUT_POINT = re.compile(r";\s*OutputPoint\s*=\s*\[([^\]\n]*)\]")


def kind_of(text: str) -> str | None:
    """Whether this is an elastix file of "point" or "index" coordinates; None if it is neither."""
    if start := _INPUT_START.match(text):
        return start[1].lower()
    return "point" if _OUTPUT_POINT.search(text) else None


def parse_elastix(text: str) -> tuple[PointList, list[int]]:
    """An input file's points or the moved points of an outputpoints.txt, and the line that each is on."""
    if start := _INPUT_START.match(text):
        count_line = start[0].count("\n") + 1
        rows = [row for row in split_rows(text, " ") if row.line > count_line and not row.is_comment]
        if len(rows) != int(start[2]):
            raise UnusablePoints(f"it announces {start[2]} points, but has {len(rows)}. Correct one.", count_line)
    else:
        rows = [_output_row(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if not rows:
        raise UnusablePoints("it holds no points. Give one point a line, as x, y and z.")
    for row in rows:
        if len(row.cells) != len(rows[0].cells) or len(row.cells) not in (2, 3):
            raise UnusablePoints(
                f"{' '.join(row.cells)[:60]!r} has {len(row.cells)} values. Give every point 3, or 2 in 2D.", row.line
            )
    coordinates = parse_numbers(rows, range(len(rows[0].cells)), " ")
    return PointList(coordinates, ("",) * len(rows)), [row.line for row in rows]


def _output_row(number: int, line: str) -> Row:
    if not (found := _OUTPUT_POINT.search(line)):
        raise UnusablePoints("it has no OutputPoint, so the file may be cut off. Run transformix again.", number)
    return Row(number, found[1].split())
