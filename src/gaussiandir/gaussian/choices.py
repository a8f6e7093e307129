"""What kind of pair this is, judged from the images, their tags, and how well they align."""

from dataclasses import replace

import numpy as np

from gaussiandir.definition import AUTOMATIC
from gaussiandir.gaussian.anatomy.heart import shows_heartbeat
from gaussiandir.gaussian.anatomy.parts import Pair
from gaussiandir.gaussian.linear.align import Alignment
from gaussiandir.gaussian.plan import Plan, finest_resolution, resolved
from gaussiandir.gaussian.similarity.measures import SIMILARITIES
from gaussiandir.settings import Settings

_ONE_CONTRAST = 0.72
# A scan of the abdomen shows the lungs' bases, which are less of it than this.
_CHEST = 0.075


def has_one_contrast(pair: Pair, alignment: Alignment) -> bool:
    kinds = {pair.fixed.modality, pair.moving.modality}
    if kinds in ({"ct"}, {"mask"}):
        return True
    return len(kinds - {"other"}) < 2 and alignment.stretched.likeness > _ONE_CONTRAST


def _is_one_patient(pair: Pair, alignment: Alignment, one_contrast: bool) -> bool:
    surveys, best, mirrored = (pair.fixed, pair.moving), alignment.best, alignment.mirrored
    kinds = {survey.modality for survey in surveys}
    if pair.fixed.tags.patient and pair.fixed.tags.patient == pair.moving.tags.patient:
        return True
    if kinds == {"mask"}:
        return best.agreement > 0.95
    # A cone beam is taken to place a patient, and CT or PET is fused with the same patient's other scans.
    if any(survey.is_cone_beam for survey in surveys) or (kinds & {"ct", "pet"} and not one_contrast):
        return True
    agreement = max(best.agreement, mirrored.agreement if mirrored else 0)
    # One's own left and right differ more from each other than from themselves. Between two subjects they do not.
    is_sided = mirrored is None or min(best.score, mirrored.score) < 0.85 * max(best.score, mirrored.score)
    # Two subjects are never the same size along every axis.
    is_unscaled = np.abs(np.log(np.linalg.svd(alignment.stretched.affine[:3, :3])[1])).max() < 0.015
    if is_unscaled and alignment.searched != "nothing" and agreement > 0.45:
        return True
    return agreement > 0.7 or (is_sided and agreement > (0.56 if one_contrast else 0.42))


def _shows_chest(pair: Pair) -> bool:
    fixed = pair.fixed
    if fixed.modality != "ct" or pair.moving.modality != "ct" or not fixed.lungs:
        return False
    grid = fixed.lungs.grid
    volume = np.count_nonzero(fixed.lungs.array) * grid.spacing[grid.free_axes].prod()
    return bool(volume > _CHEST * fixed.size ** grid.free_axes.sum())


def chosen_plan(pair: Pair, alignment: Alignment, settings: Settings, one_contrast: bool) -> Plan:
    """What the user set stands, and decides the rest as if it had been found."""
    subjects = settings.subjects
    if subjects == AUTOMATIC:
        is_organ_named = settings.region == "heart"
        subjects = "same" if is_organ_named or _is_one_patient(pair, alignment, one_contrast) else "different"
    across = (
        SIMILARITIES[settings.similarity].across_contrasts if settings.similarity != AUTOMATIC else not one_contrast
    )
    is_open = settings.region == AUTOMATIC and settings.sliding == AUTOMATIC and not across
    if settings.sliding == "lungs" or (is_open and subjects == "same" and _shows_chest(pair)):
        recipes = ["chest", f"{subjects}-chest"]
    elif settings.region == "heart" or (is_open and subjects == "same" and shows_heartbeat(pair)):
        recipes = ["cine"]
    else:
        is_ct = pair.fixed.modality == pair.moving.modality == "ct"
        recipes = [subjects, *[f"{subjects}-ct"] * is_ct, *[f"{subjects}-across"] * across]
        recipes += ["masks"] * (pair.fixed.modality == pair.moving.modality == "mask")
        recipes += ["cone-beam"] * (is_ct and (pair.fixed.is_cone_beam or pair.moving.is_cone_beam))
    settings = replace(
        settings,
        subjects=subjects,
        fixed_modality=pair.fixed.given_modality,
        moving_modality=pair.moving.given_modality,
    )
    finest = finest_resolution(settings, pair.fixed.source)
    if settings.transform != "deformable":
        settings = replace(settings, prealign=settings.transform, resolution=settings.resolution or finest)
    return resolved(settings, pair.fixed.grid, recipes, finest)
