"""The medium of fundus photographs, which are drawn by their vessels, and come with matched points."""

from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.result_members import MATCHES, RETINA_MEMBERS, listed_members
from gaussiandir.photograph import Matches, Photograph, by_vessels_found, flattened
from gaussiandir.results.medium import LazyVolume, Writer
from gaussiandir.results.pixels import Pixels

_COLUMNS = "fixed_x,fixed_y,moving_x,moving_y"
_DRAWN_SIZE = 512


class Photographs(Pixels):
    """`matches` is None if a saved result has lost them."""

    pictures = RETINA_MEMBERS
    noun = "photograph"

    def __init__(self, matches: Matches | None) -> None:
        self.matches = matches

    @classmethod
    def saved_in(cls, folder: Path) -> Self:
        return cls(_read_matches(folder / MATCHES) if MATCHES in listed_members(folder) else None)

    def swapped(self) -> "Photographs":
        return Photographs(None if self.matches is None else Matches(self.matches.moving, self.matches.fixed))

    def members(self, pictures: dict[str, Writer], warped: LazyVolume | None) -> dict[str, Writer]:
        if self.matches is not None:
            pictures[MATCHES] = partial(_write_matches, self.matches)
        return super().members(pictures, warped)

    def to_draw(self, image: Volume) -> Volume:
        """Small, with bright vessels, so that an overlay shows their places and not the two exposures."""
        photograph = Photograph(np.nan_to_num(image.array[0].astype(np.float32)))
        view = by_vessels_found(photograph)[0].view(_DRAWN_SIZE)
        small = image.grid.lattice((0, *view.origin[::-1]), (1, *view.step[::-1]), (1, view.size, view.size))
        return Volume(np.clip(-flattened(view), 0, 3).astype(np.float32)[None], small)

    def field_of_view(self, image: Volume, grid: Grid) -> Volume:
        return Volume(Photograph(np.nan_to_num(image.array[0])).shows(grid.points()[..., :2]), grid)


def _write_matches(matches: Matches, path: Path) -> None:
    np.savetxt(path, np.hstack([matches.fixed, matches.moving]), "%.3f", ",", header=_COLUMNS, comments="")


def _read_matches(path: Path) -> Matches | None:
    """A table that a spreadsheet has rewritten does not make the transform unusable."""
    try:
        table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(4), ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError):
        return None
    return Matches(table[:, :2], table[:, 2:])
