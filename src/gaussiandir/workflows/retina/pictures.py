"""The pictures in a result's folder. Nothing is drawn until it is saved."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.photographs import write_photograph
from gaussiandir.io.result_members import CHECKERBOARD, MATCHES_PICTURE, MOSAIC
from gaussiandir.quality.retina_pictures import checkerboard, matches_picture, mosaic, shown
from gaussiandir.retina.alignment import Matches
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.registration import pixel_grid
from gaussiandir.workflows.retina.warp import warped_pixels

_STEPS_ALONG_AN_EDGE = 8
_MOST_MARGIN = 1.5  # in sides of the fixed photograph; it bounds the memory for a close-up within a wide field


@dataclass(frozen=True, eq=False)
class Pictures:
    fixed: Photograph
    moving: Photograph
    fixed_to_moving: Transform
    matches: Matches

    @cached_property
    def footprint(self) -> np.ndarray:
        """The moving photograph's outline, in the fixed one's pixels."""
        corners = self.moving.outline
        along = np.linspace(corners, np.roll(corners, -1, axis=0), _STEPS_ALONG_AN_EDGE, endpoint=False, axis=1)
        mapped = self.fixed_to_moving.inverse().map_points(np.pad(along.reshape(-1, 2), [(0, 0), (0, 1)]))[:, :2]
        return mapped[np.isfinite(mapped).all(axis=1)]

    @cached_property
    def canvas(self) -> Grid:
        """The fixed photograph's grid, extended to hold the footprint."""
        last = np.array(self.fixed.shape[::-1]) - 1
        margin = _MOST_MARGIN * last.max()
        held = np.vstack([np.clip(self.footprint, -margin, last + margin), [0, 0], last]).round(3)
        low, high = np.floor(held.min(axis=0)), np.ceil(held.max(axis=0))
        return pixel_grid(self.fixed.shape).lattice((0, *low[::-1]), 1, (1, *(high - low + 1)[::-1]))

    @property
    def offset(self) -> np.ndarray:
        """The column and row of the mosaic at which the fixed photograph begins."""
        return -np.rint(self.canvas.origin[:2]).astype(int)

    def writers(self) -> dict[str, Callable[[Path], object]]:
        return {
            CHECKERBOARD: lambda path: write_photograph(self._checkerboard(), path),
            MOSAIC: lambda path: write_photograph(self._mosaic(), path),
            MATCHES_PICTURE: lambda path: write_photograph(self._matches(), path),
        }

    @cached_property
    def warped(self) -> np.ndarray:
        return warped_pixels(self.moving.pixels, pixel_grid(self.fixed.shape), self.fixed_to_moving)

    def _on_canvas(self, pixels: np.ndarray) -> np.ndarray:
        before = self.offset[::-1]
        after = self.canvas.shape[1:] - before - self.fixed.shape
        return np.pad(pixels, [*zip(before, after, strict=True), (0, 0)][: pixels.ndim])

    def _moving_on_canvas(self) -> np.ndarray:
        """Only the margins around the fixed frame are still to be warped."""
        whole = self._on_canvas(self.warped)
        (left, top), (right, bottom) = self.offset, self.offset + self.fixed.shape[::-1]
        for rows, columns in (np.s_[:top, 0:], np.s_[bottom:, 0:], np.s_[top:bottom, :left], np.s_[top:bottom, right:]):
            if (margin := whole[rows, columns]).size:
                grid = self.canvas.lattice((0, rows.start or 0, columns.start or 0), 1, (1, *margin.shape[:2]))
                margin[:] = warped_pixels(self.moving.pixels, grid, self.fixed_to_moving)
        return whole

    def _checkerboard(self) -> np.ndarray:
        return checkerboard(shown(self.fixed.pixels), shown(self.warped))

    def _mosaic(self) -> np.ndarray:
        fixed, moving = self._on_canvas(shown(self.fixed.pixels)), shown(self._moving_on_canvas())
        return mosaic(fixed, moving, self.fixed.outline + self.offset, self.footprint + self.offset)

    def _matches(self) -> np.ndarray:
        fixed, moving = shown(self.fixed.pixels), shown(self.moving.pixels)
        return matches_picture(fixed, moving, self.matches.fixed, self.matches.moving)
