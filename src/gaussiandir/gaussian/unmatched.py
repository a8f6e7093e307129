"""Tissue that only one scan shows, which would drag its surroundings if it were compared."""

from dataclasses import replace

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Pair, Part, within_mask
from gaussiandir.gaussian.intensities import Scan, continued
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.filters import blurred, coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on, resampled
from gaussiandir.geometry.transform import Transform

# Of the intensity range.
_UNLIKE = 0.3
_SURPLUS = 0.2
_GAS_BELOW_HU, _BOWEL_HU, _POCKET_MM = -350, 20, 12.0


def _stripped_of_surplus(stripped: Survey, other: Survey, to_stripped: np.ndarray) -> Survey | None:
    thin = stripped.thin
    blank = thin.array == thin.array.min()
    if stripped.modality in ("ct", "mask") or blank.mean() < 0.1 or other.size < 1.05 * stripped.size:
        return None
    far = blurred(Volume(~blank, thin.grid), stripped.size / 40, 2)
    points = other.subject.grid.lattice((0, 0, 0), 2, other.subject.array[::2, ::2, ::2].shape)
    nearness = resampled(far, points, Transform.linear(to_stripped, points), fill=np.nan).array
    nearness = nearness[other.subject.array[::2, ::2, ::2] & np.isfinite(nearness)]
    if np.count_nonzero(nearness < 0.05) <= _SURPLUS * len(nearness):
        return None
    shown = blurred(Volume(stripped.image.array != thin.array.min(), stripped.grid), stripped.grid.spacing).array > 0.2
    shown &= stripped.field_of_view.array if stripped.field_of_view else True
    left_out = (*stripped.left_out, "space where the other scan has more tissue")
    return replace(stripped, field_of_view=Volume(shown, stripped.grid), left_out=left_out)


def without_surplus(pair: Pair) -> Pair:
    """Where one scan was stripped, say of its skull, and the other was not, the blank space is no counterpart."""
    if fixed := _stripped_of_surplus(pair.fixed, pair.moving, np.linalg.inv(pair.affine)):
        return replace(pair, fixed=fixed)
    moving = _stripped_of_surplus(pair.moving, pair.fixed, pair.affine)
    return replace(pair, moving=moving) if moving else pair


def without_gas(ct: Survey) -> Survey:
    """Pockets of gas come and go, and are far stronger than the walls around them. They become soft tissue."""
    if ct.is_drawn:
        return ct
    deep = coarsened(Volume(ct.thin.array > _GAS_BELOW_HU, ct.thin.grid), _POCKET_MM)
    pockets = ct.image.array < _GAS_BELOW_HU
    pockets &= mask_on(Volume(deep.array > 0.62, deep.grid), ct.grid)
    if not pockets.any():
        return ct
    gas = blurred(Volume(pockets, ct.grid), 2.0).array > 0.15
    filled = Volume(np.where(gas, np.float32(_BOWEL_HU), ct.image.array), ct.grid)
    return replace(ct, image=filled, left_out=(*ct.left_out, "gas"))


def unexplained(part: Part, fixed_to_moving: Transform) -> Volume | None:
    """Thick patches that still differ a lot after a fit, with a margin: a resection, gas, metal or contrast agent."""
    blur = part.plan.window / 8
    fixed, moving = coarsened(part.fixed.image, blur), coarsened(part.moving.image, blur)
    grid = fixed.grid
    differences = resampled(moving, grid, fixed_to_moving, fill=np.nan).array - fixed.array
    compared = mask_on(part.region, grid) & np.isfinite(differences)
    if part.moving.mask:
        compared &= resampled(part.moving.mask, grid, fixed_to_moving, nearest=True).array
    if not compared.any():
        return None
    differences = np.abs(np.where(compared, differences - np.median(differences[compared]), 0))
    unlike = Volume(differences > max(_UNLIKE, 4 * np.median(differences[compared])), grid)
    # An edge that is a little off leaves a thin sheet, which does not count.
    cores = Volume(blurred(unlike, 1.5 * blur).array > 0.7, grid)
    if not cores.array.any():
        return None
    patches = Volume(unlike.array & (blurred(cores, 3 * blur).array > 0.01), grid)
    return Volume(blurred(patches, 2 * blur).array > 0.1, grid)


def _without(scan: Scan, patches: Volume) -> Scan:
    known = ~mask_on(patches, scan.image.grid)
    return Scan(
        continued(scan.image, known).image, Volume(known & (scan.mask.array if scan.mask else True), scan.image.grid)
    )


def without_patches(part: Part, patches: Volume, affine: np.ndarray) -> Part:
    fixed = _without(part.fixed, patches)
    moving = _without(part.moving, Volume(patches.array, patches.grid.moved(affine)))
    region = within_mask(part.region, fixed)
    return replace(part, fixed=fixed, moving=moving, region=region) if region.array.any() else part
