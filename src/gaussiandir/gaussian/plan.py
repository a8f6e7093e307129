"""The settings that follow from an image, and the levels that follow from the settings."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.settings import Settings

_LEVEL_RATIO = 1.65
_MOST_FIELD_NODES = 30_000_000


@dataclass(frozen=True)
class Level:
    spacing: float
    blur: float
    window: float
    steps: int


def typical_extent(grid: Grid) -> float:
    """The side of a cube, or for one slice a square, as large as the image."""
    return float(np.exp(np.log(grid.extent[grid.free_axes]).mean()))


def _widened(settings: Settings, voxel: float) -> Settings:
    """Gaussians hardly wider than the voxels would fit noise. The coarsest level stays about where it was."""
    factor = settings.least_spacing * voxel / (settings.spacing or math.inf)
    if factor <= 1:
        return settings
    return replace(
        settings,
        spacing=settings.least_spacing * voxel,
        window=settings.window and factor * settings.window,
        levels=settings.levels and max(settings.levels - round(math.log(factor, _LEVEL_RATIO)), 1),
    )


def resolved(settings: Settings, fixed: Grid) -> Settings:
    """The settings with every automatic length and count filled in."""
    voxels, extent = fixed.spacing[fixed.free_axes], typical_extent(fixed)
    voxel = float(np.median(voxels))
    settings = _widened(settings, voxel)
    spacing = settings.spacing or max(max(7, settings.least_spacing) * voxel, extent / settings.across)
    if spacing < voxels.min():
        raise InputError(
            f"A spacing of {spacing:g} mm is finer than the voxels ({voxels.min():.3g} mm). Raise the spacing."
        )
    field_spacing = settings.field_spacing or spacing / 3.5
    if np.prod(fixed.extent / np.maximum(field_spacing, fixed.spacing) + 1) > _MOST_FIELD_NODES:
        raise InputError(
            f"A field_spacing of {field_spacing:.3g} mm needs over {_MOST_FIELD_NODES:,} nodes. Raise field_spacing."
        )
    return replace(
        settings,
        spacing=spacing,
        levels=settings.levels or min(max(1 + round(math.log(extent / 4 / spacing, _LEVEL_RATIO)), 2), 10),
        resolution=settings.resolution or spacing / (5 if settings.similarity == "mind" else 6),
        window=settings.window or 1.1 * spacing,
        field_spacing=field_spacing,
    )


def with_effort(settings: Settings) -> Settings:
    """Resolved settings, made cheaper if they ask to be fast."""
    if settings.effort == "full":
        return settings
    assert settings.spacing and settings.levels and settings.field_spacing
    return replace(
        settings,
        spacing=1.4 * settings.spacing,
        field_spacing=1.4 * settings.field_spacing,
        levels=max(settings.levels - 1, 1),
        steps=math.ceil(settings.steps / 3),
        coarse_steps=math.ceil(settings.coarse_steps * 0.75),
        batch_size=max(settings.batch_size // 2, 256),
        density_interval=0,
    )


def shortened(settings: Settings) -> Settings:
    """For a fit that starts from a neighbouring phase. Every level stays, so that a sudden motion is still found."""
    return replace(
        settings,
        steps=math.ceil(settings.steps / 3),
        coarse_steps=math.ceil(settings.coarse_steps / 2),
        batch_size=max(settings.batch_size // 2, min(settings.batch_size, 4096)),
        neighbours=min(settings.neighbours, 16),
    )


def levels(settings: Settings) -> list[Level]:
    """From coarse to fine, for resolved settings. Blur and window grow with the spacing."""
    assert settings.spacing and settings.levels and settings.window and settings.resolution
    extras = [settings.spacing * (_LEVEL_RATIO**level - 1) for level in reversed(range(settings.levels))]
    # Descriptors look one voxel far, so they see large motion only on larger voxels.
    least_blur = 1.2 * settings.resolution if settings.similarity == "mind" else 0
    return [
        Level(
            settings.spacing + extra,
            extra / 8 + (least_blur if extra else 0),
            settings.window + 0.45 * extra,
            settings.coarse_steps if extra else settings.steps,
        )
        for extra in extras
    ]
