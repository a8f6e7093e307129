"""Red-green overlays, and difference pictures in which white is aligned."""

from functools import partial
from pathlib import Path

import numpy as np

from gaussiandir.geometry.grid import Volume
from gaussiandir.results.pictures.sections import STAGES, Colouring, Section, blended_sections

_PANEL, _MARGIN, _GAP = 400, 34, 8  # pixels


def white_is_aligned(fixed: np.ndarray, warped: np.ndarray) -> np.ndarray:
    """For two images scaled to 0..1: 255 where they agree, falling linearly to 0 at a difference of 1 either way.

    >>> white_is_aligned(np.array([0.3, 1, 0, 0.2]), np.array([0.3, 0, 1, 0.4])).tolist()
    [255, 0, 0, 204]
    """
    difference = np.abs(np.subtract(fixed, warped, dtype=np.float32))
    return np.rint(255 * (1 - np.fmin(difference, 1))).astype(np.uint8)


_RED_GREEN = Colouring(
    lambda red, green: np.dstack([red, green, np.zeros_like(red)]), "Red: fixed.   Green: moving.   Yellow: they agree."
)
_DIFFERENCE = Colouring(
    lambda first, second: np.dstack([white_is_aligned(first, second) / 255] * 3),
    "White: the images agree.   Dark: they differ.",
    letters="steelblue",
)


def draw_overlay(fixed: Volume, before: Volume, after: Volume, path: str | Path) -> None:
    """Write a PNG. `before` and `after` are the moving image on the fixed grid."""
    _draw(blended_sections(fixed, before, after, _RED_GREEN), _RED_GREEN, path)


def draw_difference(fixed: Volume, before: Volume, after: Volume, path: str | Path) -> None:
    """As `draw_overlay`, but in the shades of `white_is_aligned`."""
    _draw(blended_sections(fixed, before, after, _DIFFERENCE), _DIFFERENCE, path)


def _draw(sections: list[Section], colouring: Colouring, path: str | Path) -> None:
    """With Pillow, as loading matplotlib would take as long as a small registration."""
    from PIL import Image, ImageDraw, ImageFont

    widths = [round(_PANEL * section.panel_width) for section in sections]
    lefts = (2 * _MARGIN + np.cumsum([0, *(width + _GAP for width in widths)])).tolist()
    page = Image.new("RGB", (lefts[-1], 2 * (_MARGIN + _PANEL) + _GAP), "white")
    write = partial(ImageDraw.Draw(page).text, font=ImageFont.load_default(17), fill="black", anchor="mm")
    for row, stage in enumerate(STAGES):
        middle = _MARGIN + row * (_PANEL + _GAP) + _PANEL // 2
        write((_MARGIN, middle), stage)
        for section, left, width in zip(sections, lefts, widths, strict=False):
            scale = min(width / section.size[0], _PANEL / section.size[1])
            across, down = (max(round(scale * side), 1) for side in section.size)
            centre, picture = left + width // 2, Image.fromarray(np.rint(255 * section.pictures[row]).astype(np.uint8))
            corner = centre - across // 2, middle - down // 2
            page.paste(picture.resize((across, down), Image.Resampling.HAMMING), corner)
            write((corner[0] + 10, middle), section.view.left, fill=colouring.letters)
            write((centre, corner[1] + 12), section.view.top, fill=colouring.letters)
            if row == 0:
                write((centre, _MARGIN // 2), section.view.name)
    write((page.width // 2, page.height - _MARGIN // 2), colouring.key)
    page.save(path, "png", compress_level=1)
