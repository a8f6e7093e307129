"""Which columns of a point table hold what, according to its header."""

import re
from dataclasses import dataclass

from gaussiandir.io.point_cells import Row
from gaussiandir.io.point_list import UnusablePoints

_INDEX_AXES = [("i", "j", "k"), ("column", "row", "slice"), ("col", "row", "slice")]
_SIGNS = {"r": -1.0, "a": -1.0}
_NAME_HEADINGS = ("label", "name", "landmark", "point", "marker", "fiducial", "id", "no", "nr", "number", "index")
_MILLIMETRES_PER = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "μm": 0.001}
_UNIT_SPELLINGS = {r"millimet(er|re)s?": "mm", r"centimet(er|re)s?": "cm", r"(vox|pix)(els?)?|px|index|idx": "voxels"}
_HARMLESS_WORDS = {"pos", "position", "coord", "coords", "coordinate", "coordinates", "axis", "in", "lps", "ras"}


@dataclass(frozen=True)
class Columns:
    """Where the coordinates are, what turns each into LPS millimetres, and where the name and status are."""

    coordinates: list[int]
    factors: list[float]
    name: int | None = None
    defined: int | None = None


def columns_of_header(header: Row, *, voxel_indices: bool, pixels: bool = False) -> Columns | None:
    """What `header` says, or None if it names no coordinates. With `pixels`, positions are a photograph's."""
    headings = [_words(cell) for cell in header.cells]
    for axes in (("x", "y", "z"), ("l", "p", "s"), ("r", "a", "s"), *_INDEX_AXES):
        found = [_columns_for(axis, headings) for axis in axes]
        if not (found[0] and found[1] and (found[2] or axes[2] != "s")) or found[0][0] == found[1][0]:
            continue
        for axis, columns in zip(axes, found, strict=True):
            if len(columns) > 1:
                listed = " and ".join(repr(header.cells[column]) for column in columns)
                raise UnusablePoints(f"{listed} could each be {axis}. Keep one list of points a file.", header.line)
        if axes in _INDEX_AXES and not voxel_indices:
            raise _indices_not_announced(", ".join(axes), header.line, pixels)
        if axes[2] == "s" and voxel_indices:
            raise _not_indices(", ".join(axes), header.line)
        coordinates = [columns[0] for columns in found if columns]
        factors = [
            _SIGNS.get(axis, 1.0) * _unit_factor(header, column, voxel_indices, pixels)
            for axis, column in zip(axes, coordinates, strict=False)
        ]
        others = {column: words for column, words in enumerate(headings) if column not in coordinates}
        named = (column for name in _NAME_HEADINGS for column, words in others.items() if name in words)
        defined = headings.index(["defined"]) if ["defined"] in headings else None
        return Columns(coordinates, factors, next(named, None), defined)
    return None


def _words(heading: str) -> list[str]:
    """A heading's words in lower case, with one spelling for each unit: "PosX [pixels]" gives pos, x, voxels."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
    for spellings, unit in _UNIT_SPELLINGS.items():
        words = [unit if len(words) > 1 and re.fullmatch(spellings, word) else word for word in words]
    return words


def _columns_for(axis: str, headings: list[list[str]]) -> list[int]:
    """The columns headed by just this axis or, failing those, by more, such as "fixed x"."""
    mentions = [column for column, words in enumerate(headings) if axis in words]
    extras = {axis, "voxels", *_HARMLESS_WORDS, *_MILLIMETRES_PER}
    return [column for column in mentions if extras.issuperset(headings[column])] or mentions


def _unit_factor(header: Row, column: int, voxel_indices: bool, pixels: bool) -> float:
    heading = header.cells[column]
    words = _words(heading)
    unit = next((word for word in words if word in _MILLIMETRES_PER), None)
    if unit and pixels:
        raise UnusablePoints(f"{heading!r} is not in pixels. Give the photograph's pixels, headed x, y.", header.line)
    if "voxels" in words and not (voxel_indices or pixels):
        raise _indices_not_announced(heading, header.line, pixels)
    if unit and voxel_indices:
        raise _not_indices(heading, header.line)
    bracketed = set(_words(" ".join(re.findall(r"[(\[](.*?)[)\]]", heading))))
    if not unit and "voxels" not in words and not bracketed <= _HARMLESS_WORDS - {"in"}:
        wanted = "pixels, headed x, y" if pixels else "millimetres, headed x, y, z"
        raise UnusablePoints(f"the unit in {heading!r} is unknown. Give {wanted}.", header.line)
    return _MILLIMETRES_PER[unit or "mm"]


def _indices_not_announced(heading: str, line: int, pixels: bool) -> UnusablePoints:
    wanted = "pixels from 0, headed x, y" if pixels else "millimetres"
    return UnusablePoints(
        f"{heading!r} suggests voxel indices. Give {wanted}, or pass --voxel-indices if they count from 1.", line
    )


def _not_indices(heading: str, line: int) -> UnusablePoints:
    return UnusablePoints(f"{heading!r} means positions, not voxel indices. Leave out --voxel-indices.", line)
