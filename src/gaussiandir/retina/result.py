"""The result of registering two photographs."""

import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.jacobian import jacobian_determinants, jacobian_summary
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import explicit_inverse
from gaussiandir.io.images.image_files import write_image
from gaussiandir.io.images.photographs import PhotographSource, read_photograph, write_photograph
from gaussiandir.io.result_members import MATCHES, RETINA_MEMBERS, TRANSFORM, WARPED, WARPED_PHOTOGRAPH, listed_members
from gaussiandir.io.transforms import read_transform
from gaussiandir.results.result import Result, Warping
from gaussiandir.retina.pictures import shown
from gaussiandir.retina.pipelines.alignment import Matches
from gaussiandir.retina.warp import as_volume, warped_source

_COLUMNS = "fixed_x,fixed_y,moving_x,moving_y"


def measuring_grid(transform: Transform, grid: Grid) -> Grid:
    """Several points between the field's nodes, which are far fewer than the pixels."""
    step = int(np.clip(transform.field.grid.spacing[1:].min() // 3, 1, 4))
    return grid.lattice((0, 0, 0), (1, step, step), (np.array(grid.shape) - 1) // step + 1)


def folding(transform: Transform, grid: Grid) -> dict[str, float]:
    return jacobian_summary(jacobian_determinants(transform, measuring_grid(transform, grid)))


class RetinaResult(Result):
    """Points are pixels, and x is the column. `matches` is None if a saved result has lost them."""

    def __init__(
        self,
        transform: Transform,
        report: dict[str, Any],
        matches: Matches | None,
        warped: Callable[[], Volume] | None,
        warped_back: Callable[[], Volume] | None = None,
        pictures: Mapping[str, Callable[[Path], object]] | None = None,
    ) -> None:
        super().__init__(transform, report, None, warped, warped_back, pictures)
        self.matches = matches
        if self._warped is not None:
            self._pictures.setdefault(WARPED_PHOTOGRAPH, partial(_write_png, self._warped))
        if matches is not None:
            self._pictures[MATCHES] = partial(_write_matches, matches)
        self._pictures = dict(sorted(self._pictures.items()))

    def inverse(self) -> "RetinaResult":
        """The same registration with fixed and moving swapped. It has no checkerboard, mosaic or picture of matches."""
        grid = self._geometry.moving
        transform = explicit_inverse(self._geometry.fixed_to_moving, grid)
        report = self._swapped_report() | {"jacobian": folding(transform, grid)}
        report.pop("mosaic", None)
        matches = None if self.matches is None else Matches(self.matches.moving, self.matches.fixed)
        return RetinaResult(transform, report, matches, self._warped_back, self._warped)

    def _write_warped(self, warped: Volume, path: Path) -> None:
        if warped.array.dtype.kind == "f":  # Any other is whole in the PNG file.
            write_image(warped, path)

    def _jacobian_summary(self) -> dict[str, float]:
        return folding(self._geometry.fixed_to_moving, self._geometry.fixed)

    def _warp(self, source: PhotographSource, how: Warping) -> Volume:
        return warped_source(self._geometry, source, how)


def load_retina(folder: Path, report: dict[str, Any]) -> RetinaResult:
    present = [name for name in listed_members(folder) if name in RETINA_MEMBERS and (folder / name).exists()]
    stored = next((folder / name for name in (WARPED, WARPED_PHOTOGRAPH) if (folder / name).exists()), None)
    warped = (lambda: as_volume(read_photograph(stored, "warped photograph"))) if stored else None
    matches = _read_matches(folder / MATCHES) if MATCHES in present else None
    pictures = {name: partial(shutil.copyfile, folder / name) for name in present}
    return RetinaResult(read_transform(folder / TRANSFORM), report, matches, warped, pictures=pictures)


def _write_png(warped: Callable[[], Volume], path: Path) -> None:
    pixels = warped().array[0]
    write_photograph(shown(pixels) if pixels.dtype.kind == "f" else pixels, path)


def _write_matches(matches: Matches, path: Path) -> None:
    np.savetxt(path, np.hstack([matches.fixed, matches.moving]), "%.3f", ",", header=_COLUMNS, comments="")


def _read_matches(path: Path) -> Matches | None:
    """A table that a spreadsheet has rewritten does not make the transform unusable."""
    try:
        table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(4), ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError):
        return None
    return Matches(table[:, :2], table[:, 2:])
