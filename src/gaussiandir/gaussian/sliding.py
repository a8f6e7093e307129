"""Lungs that slide: one field for them, and one for the body around them."""

from dataclasses import replace

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.intensities import Scan, prepared
from gaussiandir.gaussian.lungs import find_lungs
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.parts import Part, surroundings, windowed_pair, within_mask
from gaussiandir.geometry.filters import blurred, coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on
from gaussiandir.settings import Settings

# This range hides the lungs' vessels from the body's fit.
_BODY_HU = -300, 300
# The lungs' field hands over to the body's where their blurred mask falls between these values: just outside them.
_SEAM_BLUR_MM, _SEAM = 3.0, (0.05, 0.3)
_SURFACE_BLUR_MM = 8.0


def lungs_of(scan: Scan, role: str) -> Volume:
    lungs = find_lungs(scan.image)
    if lungs is None:
        raise InputError(
            f"No lungs were found in the {role} image, whose values run from {scan.image.array.min():.0f} to "
            f"{scan.image.array.max():.0f}. Finding them needs a chest CT in Hounsfield units (air at -1000); "
            "for other images leave the preset out."
        )
    return lungs


def _for_body(scan: Scan, lungs: Volume) -> Scan:
    """A mask that outlines the lungs says where they are, not that the body should be dragged along with them."""
    assert scan.mask
    inside = mask_on(scan.mask, lungs.grid)
    return Scan(scan.image) if np.count_nonzero(inside & lungs.array) > 0.6 * np.count_nonzero(inside) else scan


def _body_settings(lungs: Settings) -> Settings:
    """The lungs' settings, coarser and shorter. Levels coarser still would confuse one rib with the next."""
    assert lungs.spacing and lungs.window and lungs.levels and lungs.resolution
    return replace(
        lungs,
        intensity_min=_BODY_HU[0],
        intensity_max=_BODY_HU[1],
        sharpen=0,
        spacing=2.3 * lungs.spacing,
        resolution=2.3 * lungs.resolution,
        window=1.2 * lungs.window,
        levels=min(lungs.levels, 3),
        steps=max(int(0.4 * lungs.steps), 1),
    )


def lungs_and_body(fixed: Scan, moving: Scan, settings: Settings) -> list[Part]:
    found = lungs_of(fixed, "fixed")
    grid = found.grid
    lungs = within_mask(found, fixed)
    nearness = blurred(lungs, _SEAM_BLUR_MM).array
    parts = []
    if lungs.array.any():
        claim = Volume(np.clip((nearness - _SEAM[0]) / (_SEAM[1] - _SEAM[0]), 0, 1), grid)
        parts.append(Part("lungs", *windowed_pair(fixed, moving, settings), lungs, settings, claim))

    settings = _body_settings(settings)
    fixed = _for_body(fixed, found) if fixed.mask else fixed
    moving = _for_body(moving, lungs_of(moving, "moving")) if moving.mask else moving
    assert settings.resolution
    fixed, moving = (prepared(scan.image, scan.mask, settings.resolution) for scan in (fixed, moving))
    fixed, moving = windowed_pair(fixed, moving, settings)
    body = mask_on(fixed.mask or surroundings(fixed.image, 4.0), grid) & (nearness < 0.3)
    if body.any():
        parts.append(Part("body", fixed, moving, Volume(body, grid), settings))
    if not parts:
        raise InputError("The fixed mask is too small to register anything by. Draw a larger one.")
    return parts


def pushed_by(organ: GaussianField, claim: Volume) -> GaussianField | None:
    """What an organ's motion does to its surroundings: they follow its surface in and out, but not along."""
    outline = coarsened(claim, _SURFACE_BLUR_MM)
    spacing, surface = outline.grid.spacing, np.abs(outline.array - 0.5) < 0.2
    if not surface.any():
        return None
    normals = np.zeros((np.count_nonzero(surface), 3))
    for axis in np.flatnonzero(outline.grid.free_axes):
        normals[:, axis] = np.gradient(outline.array, spacing[axis], axis=axis)[surface]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    centres = np.argwhere(surface) * spacing
    push = normals * (normals * organ.at(centres)).sum(axis=1, keepdims=True)
    return replace(organ, gaussians=Gaussians.of(centres, 3 * _SURFACE_BLUR_MM, push))
