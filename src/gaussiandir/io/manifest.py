"""A pairs.csv, which lists one pair of images a row, as people and spreadsheets save it."""

import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path, PureWindowsPath

from gaussiandir.errors import InputError
from gaussiandir.io.dicom.series import split_series
from gaussiandir.io.images.stacks import split_channel
from gaussiandir.io.tables import Row, UnusableText, heading_words, name_in_cell, opened_text, split_table

MANIFEST = "pairs.csv"
_FILE_COLUMN = re.compile(r"(fixed|moving)(_points|_labels|_mask)?")
# What some file system would take for a path, a device or another name.
_UNSAFE_NAME = re.compile(r'[\0-\x1f/\\:*?"<>|]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)', re.IGNORECASE)
_LONGEST_NAME = 200


@dataclass(frozen=True)
class ManifestRow:
    """`files` and `others` hold the cells that are filled, under headings such as fixed_points.

    Only where `problem` is None do the files exist. Only where `owns_name` is set, as it is without a problem, is
    `name` safe as the name of a folder, and no earlier row's.
    """

    line: int
    name: str
    files: dict[str, Path]
    others: dict[str, str]
    problem: str | None
    owns_name: bool


def read_manifest(
    path: str | os.PathLike[str], required: Sequence[str] = (), *, reserved: Sequence[str] = ()
) -> list[ManifestRow]:
    """Every row, good or bad. Each needs a name, not a `reserved` one, both images, and the `required` columns."""
    path, needed = Path(path), ("name", "fixed", "moving", *required)
    with opened_text(path, str(path)) as text:
        header, *body = _table(text)
        headings = _checked_headings(header, needed)
    rows: list[ManifestRow] = []
    first_lines: dict[str, int] = {}
    for row in body:
        if row.cells == header.cells or _is_remark(row):
            continue
        cells = {heading: cell for heading, cell in zip(headings, row.cells, strict=False) if heading and cell}
        name = name_in_cell(cells.get("name", ""))
        written = {key: cell for key, cell in cells.items() if _FILE_COLUMN.fullmatch(key)}
        files = {key: path.absolute().parent / cell.replace("\\", "/") for key, cell in written.items()}
        others = {key: cell for key, cell in cells.items() if key != "name" and key not in files}
        first_line = first_lines.setdefault(folded_name(name), row.line)
        name_problem = _name_problem(name, first_line if first_line != row.line else None, reserved)
        problem = (
            _shape_problem(row, len(headings), [key for key in needed if key not in cells])
            or name_problem
            or next((_absence(key, written[key], file) for key, file in files.items() if not _exists(file)), None)
        )
        rows.append(ManifestRow(row.line, name, files, others, problem, bool(name) and not name_problem))
    if not rows:
        raise InputError(f"{path} lists no pairs. Give one pair a row, below the header.")
    return rows


def folded_name(name: str) -> str:
    """Equal for any two names that some file system would take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def split_part(file: Path) -> tuple[Path, str | None]:
    """What is on disk, and the channel or DICOM series that a cell may end in, as in scans#3."""
    path, channel = split_channel(file)
    return (path, channel) if channel else split_series(file)


def _heading(cell: str) -> str:
    """One spelling: "Fixed Points" gives fixed_points, and "MovingImage" gives moving."""
    return re.sub(r"^(fixed|moving)_image$", r"\1", "_".join(heading_words(cell)))


def _table(text: str) -> list[Row]:
    """The header and the rows below it, under the delimiter that uncovers a header."""
    if "fixed" in text.casefold():  # Without a header, quotation marks are not the fault to report.
        split = split_table(text, ",;\t| ", lambda rows, delimiter: [bool(_from_header(rows, delimiter))])
        if rows := _from_header(*split):
            return rows
    raise UnusableText("it has no header. Put one above the pairs, with the columns name, fixed and moving.")


def _from_header(rows: list[Row], delimiter: str) -> list[Row]:
    # Split at spaces, a title could pass for a header.
    needed = {"name", "fixed", "moving"} if delimiter == " " else {"fixed", "moving"}
    return list(dropwhile(lambda row: not needed <= set(map(_heading, row.cells)), rows))


def _checked_headings(header: Row, needed: Sequence[str]) -> list[str]:
    headings = list(map(_heading, header.cells))
    if missing := [key for key in needed if key not in headings]:
        raise UnusableText(f"the header lacks {', '.join(missing)}. It needs {', '.join(needed)}.", header.line)
    if repeated := next((key for key in headings if key and headings.count(key) > 1), None):
        raise UnusableText(f"two columns are headed {repeated}. Rename or delete one.", header.line)
    return headings


def _is_remark(row: Row) -> bool:
    return row.cells[0].startswith("# ") or (row.is_comment and len(row.filled) == 1)


def _shape_problem(row: Row, width: int, empty: list[str]) -> str | None:
    if row.cells[0].startswith("#"):
        return f"{row.cells[0][:40]!r} could be a comment or a pair. Remove the #, or put a space after it to skip it."
    if row.filled[-1] >= width:
        return (
            f"It has {row.filled[-1] + 1} cells, but the header has {width}. "
            "Put quotation marks around cells that contain the separator."
        )
    return f"It gives no {', '.join(empty)}. Complete the row, or delete it." if empty else None


def _name_problem(name: str, earlier_line: int | None, reserved: Sequence[str]) -> str | None:
    spelt = name.encode(sys.getfilesystemencoding(), errors="replace")  # A letter that it lacks becomes "?".
    if _UNSAFE_NAME.search(name) or len(spelt) > _LONGEST_NAME or b"?" in spelt:
        return f"{name[:60]!r} cannot be a folder's name. Use a short name of letters, digits, - and _."
    if folded_name(name) in reserved:
        return f"{name!r} is the name of a file that is written beside the results. Choose another."
    if earlier_line:
        return f"Line {earlier_line} already has the name {name!r}, letter case aside. Give each pair its own."
    return None


def _exists(file: Path) -> bool:
    return os.path.lexists(split_part(file)[0])


def _absence(column: str, cell: str, file: Path) -> str:
    what = f"{column} file" if "_" in column else f"{column} image"
    if PureWindowsPath(cell).drive and os.name != "nt":
        return f"Its {what}, {cell}, is on a Windows drive. Give the path from the manifest's folder."
    return f"Its {what}, {file}, does not exist. Give the path from the manifest's folder."
