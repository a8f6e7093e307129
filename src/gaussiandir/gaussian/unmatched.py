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

_UNLIKE = 0.3  # of the intensity range
_SURPLUS = 0.12
_GAS_BELOW_HU, _BOWEL_HU, _POCKET_MM = -350, 20, 12.0


def _within(survey: Survey, shown: np.ndarray, words: str) -> Survey:
    shown = shown & survey.field_of_view.array if survey.field_of_view else shown
    image, left_out = continued(survey.image, shown).image, (*survey.left_out, words)
    return replace(survey, image=image, field_of_view=Volume(shown, survey.grid), left_out=left_out)


def _both_stripped(stripped: Survey, other: Survey, to_stripped: np.ndarray) -> tuple[Survey, Survey] | None:
    """None unless much of the other's tissue lies well out in the stripped one's blank space."""
    thin = stripped.thin
    if stripped.modality in ("ct", "mask") or other.size < 1.05 * stripped.size:
        return None
    blank = thin.array == np.median(thin.array[np.ix_(*([0, -1],) * 3)])
    if blank.mean() < 0.1:
        return None
    near = blurred(Volume(~blank, thin.grid), stripped.size / 40, 2)
    tissue = (other.subject.array & (other.thin.array > np.dot(other.limits, (0.7, 0.3))))[::2, ::2, ::2]
    points = other.subject.grid.lattice((0, 0, 0), 2, tissue.shape)
    nearness = resampled(near, points, Transform.linear(to_stripped, points), fill=np.nan).array[tissue]
    if np.count_nonzero(nearness < 0.05) <= _SURPLUS * np.count_nonzero(np.isfinite(nearness)):
        return None
    own = Volume(stripped.image.array != thin.array[blank][0], stripped.grid)
    theirs = mask_on(Volume(own.array, own.grid.moved(np.linalg.inv(to_stripped))), other.grid)
    if not theirs.any():
        return None
    return _within(stripped, own.array, "space where the other scan has more tissue"), _within(
        other, theirs, "tissue that the other scan lacks"
    )


def without_surplus(pair: Pair, stretched: np.ndarray) -> Pair:
    """Where one scan was stripped, say of its skull, and the other was not, only what both have is compared."""
    if found := _both_stripped(pair.fixed, pair.moving, np.linalg.inv(stretched)):
        return replace(pair, fixed=found[0], moving=found[1])
    found = _both_stripped(pair.moving, pair.fixed, stretched)
    return replace(pair, fixed=found[1], moving=found[0]) if found else pair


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
    return Volume(blurred(patches, 2 * blur).array > 0.05, grid)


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
