"""A part of an image that gets a field of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.gaussian.intensities import Scan, robust_range, sharpened, windowed
from gaussiandir.gaussian.self_similarity import edge_strength
from gaussiandir.geometry.filters import coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on
from gaussiandir.settings import Settings


@dataclass(frozen=True)
class Part:
    """Images ready to compare, where to compare them, and how."""

    name: str
    fixed: Scan
    moving: Scan
    region: Volume
    settings: Settings
    # From 0 to 1: how far this part's field counts in each place. The last part has None, and takes what is left.
    claim: Volume | None = None

    @cached_property
    def alike(self) -> tuple[Scan, Scan]:
        """The fixed and the moving scan in a form that correlates where they match."""
        if self.settings.similarity != "mind":
            return self.fixed, self.moving
        assert self.settings.window
        return edge_strength(self.fixed, self.settings.window / 8), edge_strength(self.moving, self.settings.window / 8)


def windowed_pair(fixed: Scan, moving: Scan, settings: Settings) -> tuple[Scan, Scan]:
    ranges = np.array([(settings.intensity_min, settings.intensity_max)] * 2, float)
    if np.isnan(ranges).any():
        found = np.array([robust_range(scan.image.array) for scan in (fixed, moving)])
        if settings.similarity == "ssd":  # differences mean something only on one scale
            found[:] = found.min(), found.max()
        ranges = np.where(np.isnan(ranges), found, ranges)
    scans = []
    for role, scan, (low, high) in zip(("fixed", "moving"), (fixed, moving), ranges, strict=True):
        image = windowed(sharpened(scan.image, settings.sharpen), low, high) if low < high else None
        if image is None or image.array.min() == image.array.max():
            raise InputError(
                f"The {role} image has no contrast between {low:g} and {high:g}. Change intensity_min or intensity_max."
            )
        scans.append(Scan(image, scan.mask))
    return scans[0], scans[1]


def surroundings(image: Volume, reach: float, background: float = 0.05) -> Volume:
    """Everything within about `reach` of what is brighter than the background."""
    bright = coarsened(Volume(image.array > background, image.grid), reach)
    return Volume(bright.array > min(0.15, 0.5 * bright.array.max()), bright.grid)


def within_mask(region: Volume, scan: Scan) -> Volume:
    return Volume(region.array & mask_on(scan.mask, region.grid), region.grid) if scan.mask else region


def whole_image(fixed: Scan, moving: Scan, settings: Settings) -> list[Part]:
    assert settings.window
    fixed, moving = windowed_pair(fixed, moving, settings)
    if settings.similarity == "mind":  # what is dim in one stain can be bright in the other, so dim tissue must count
        fixed, moving = (
            Scan(Volume(np.sqrt(scan.image.array), scan.image.grid), scan.mask) for scan in (fixed, moving)
        )
    region = fixed.mask or surroundings(
        fixed.image, settings.window / 2, 0.12 if settings.similarity == "mind" else 0.05
    )
    return [Part("image", fixed, moving, region, settings)]
