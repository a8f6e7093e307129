"""All that comes before the fit: surveying both scans, aligning them, and judging what kind of pair they are."""

from dataclasses import dataclass, field, replace

import numpy as np

from gaussiandir.compiled.together import together
from gaussiandir.gaussian.anatomy.heart import shows_heartbeat
from gaussiandir.gaussian.anatomy.lungs import PURE_AIR_HU
from gaussiandir.gaussian.anatomy.parts import Pair, within_mask
from gaussiandir.gaussian.anatomy.specimen import SPECIMEN_MM
from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.gaussian.linear.align import Alignment, align
from gaussiandir.gaussian.plan import Plan, finest_resolution, resolved
from gaussiandir.gaussian.similarity.measures import SIMILARITIES
from gaussiandir.gaussian.similarity.shading import evened, without_scatter
from gaussiandir.gaussian.survey.survey import Survey, survey
from gaussiandir.gaussian.survey.tags import Tags
from gaussiandir.gaussian.unmatched import without_gas, without_surplus
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import points_within, values_at
from gaussiandir.geometry.transform import apply
from gaussiandir.progress import Progress
from gaussiandir.settings import AUTOMATIC, Settings

# Every outline is bright against dark, so two stains of one organ reach the first. Unlike histograms need the second.
_ONE_CONTRAST, _SURELY_ONE_CONTRAST = 0.72, 0.87
# Scans that agree less than this are not aligned well enough to show whether bright meets bright.
_UNALIGNED, _ALIGNED = 0.22, 0.62
_TWIN_HISTOGRAMS, _LIKE_HISTOGRAMS = 0.05, 0.12
# A scan of the abdomen shows the lungs' bases, which are less of it than this.
_CHEST = 0.075
_LAY_STILL = 0.8
_MANY_VOXELS = 80
_LUNG_BELOW_HU = -500


def _histogram_shape(survey: Survey) -> np.ndarray:
    deciles = np.quantile(survey.thin.array[survey.subject.array], np.arange(1, 10) / 10)
    return (deciles - survey.limits[0]) / np.ptp(survey.limits)


def _has_one_contrast(pair: Pair, alignment: Alignment) -> bool:
    kinds = {pair.fixed.modality, pair.moving.modality}
    if kinds in ({"ct"}, {"mask"}):
        return True
    if len(kinds - {"other"}) > 1:
        return False
    unlikeness = np.abs(_histogram_shape(pair.fixed) - _histogram_shape(pair.moving)).max()
    # Where no pose was sought, smooth images agree by chance, and twin histograms say more.
    needed = _ALIGNED if alignment.searched == "nothing" and unlikeness < _TWIN_HISTOGRAMS else _UNALIGNED
    if alignment.best.stretched.agreement > needed:
        return alignment.best.stretched.likeness > (
            _ONE_CONTRAST if unlikeness < _LIKE_HISTOGRAMS else _SURELY_ONE_CONTRAST
        )
    return bool(unlikeness < _LIKE_HISTOGRAMS)


def _is_one_patient(pair: Pair, alignment: Alignment, one_contrast: bool) -> bool:
    surveys, best, mirrored = (pair.fixed, pair.moving), alignment.best, alignment.mirrored
    kinds = {survey.modality for survey in surveys}
    if alignment.searched == "sizes" or pair.fixed.tags.is_picture:
        return False
    if pair.fixed.tags.patient and pair.fixed.tags.patient == pair.moving.tags.patient:
        return True
    if kinds == {"mask"}:
        return best.rigid.agreement > 0.95
    # A cone beam is taken to place a patient, and CT or PET is fused with the same patient's other scans.
    if any(survey.is_cone_beam for survey in surveys) or (kinds & {"ct", "pet"} and not one_contrast):
        return True
    winner, loser = sorted((best, mirrored or best), key=lambda pose: -pose.score)
    # Two subjects are never the same size along every axis.
    stretches = np.linalg.svd(winner.stretched.affine[:3, :3], compute_uv=False)
    is_unscaled = alignment.searched != "nothing" and np.abs(np.log(stretches)).max() < 0.015
    # One's left is far more like one's own left than one's right. Another's left is not.
    is_sided = mirrored is None or loser.score < 0.85 * winner.score
    needed = 0.45 if is_unscaled else 0.7 if not is_sided else 0.56 if one_contrast else 0.42
    return winner.rigid.agreement > needed


def _shows_chest(pair: Pair) -> bool:
    fixed = pair.fixed
    if not fixed.lungs:
        return False
    grid, lungs = fixed.lungs.grid, within_mask(fixed.lungs, fixed.scan)
    volume = np.count_nonzero(lungs.array) * grid.spacing[grid.free_axes].prod()
    if volume < _CHEST * fixed.size ** grid.free_axes.sum():
        return False
    # Bowel gas, or the haze around a cone beam's patient, is not lung in the other scan too.
    points = points_within(lungs, 1000)
    there = values_at(pair.moving.image.array, pair.moving.grid.world_to_index(apply(pair.affine, points)), np.nan)
    return bool(np.count_nonzero((there > PURE_AIR_HU) & (there < -400)) > 0.35 * np.count_nonzero(np.isfinite(there)))


def _recipes(pair: Pair, settings: Settings, across: bool, agreement: float) -> list[str]:
    """The tables of recipes.toml that apply."""
    subjects, surveys = settings.subjects, (pair.fixed, pair.moving)
    is_ct, is_mask = (all(survey.modality == kind for survey in surveys) for kind in ("ct", "mask"))
    if pair.fixed.tags.is_picture:
        return ["different", "pictures", *["pictures-across"] * across, *["masks"] * is_mask]
    is_cone_beam = is_ct and any(survey.is_cone_beam for survey in surveys)
    # Blocks of tissue can be recognised one by one only in the same patient, and in a clean scan.
    has_moved = subjects == "same" and not across and not is_cone_beam and agreement < _LAY_STILL
    is_open = settings.region == AUTOMATIC and settings.sliding == AUTOMATIC and not across
    is_chest = is_ct and _shows_chest(pair)
    if settings.sliding == "lungs" or (is_open and is_chest):
        return ["chest", f"{subjects}-chest", *["much-motion"] * has_moved]
    if settings.region == "heart" or (is_open and subjects == "same" and shows_heartbeat(pair)):
        return ["cine"]
    is_small = pair.fixed.size < SPECIMEN_MM
    is_detailed = pair.fixed.size > _MANY_VOXELS * np.median(pair.fixed.source.spacing)
    wanted = {
        subjects: True,
        f"{subjects}-{'detailed' if is_detailed else 'coarse'}": not (is_ct or is_mask or across or is_small),
        f"{subjects}-specimen": is_small and not is_mask,
        f"{subjects}-ct": is_ct,
        "much-motion": has_moved,
        "cone-beam": is_cone_beam and not is_chest,
        "masks": is_mask,
        f"{subjects}-across": across,
        f"{subjects}-specimen-across": is_small and across and not is_mask,
        "pet": across and any(survey.modality == "pet" for survey in surveys),
        settings.similarity: True,
        "whole-chest": is_chest,
        "lungs": is_ct and settings.region == "lungs",
    }
    return [name for name, applies in wanted.items() if applies]


def _chosen_plan(pair: Pair, alignment: Alignment, settings: Settings, one_contrast: bool) -> Plan:
    """What the user set stands, and decides the rest as if it had been found."""
    if settings.subjects == AUTOMATIC:
        is_same = settings.region == "heart" or _is_one_patient(pair, alignment, one_contrast)
        settings = replace(settings, subjects="same" if is_same else "different")
    measure = SIMILARITIES.get(settings.similarity)
    recipes = _recipes(
        pair, settings, measure.across_contrasts if measure else not one_contrast, alignment.best.rigid.agreement
    )
    finest = finest_resolution(settings, pair.fixed.source)
    settings = replace(settings, fixed_modality=pair.fixed.given_modality, moving_modality=pair.moving.given_modality)
    if settings.transform != "deformable":
        settings = replace(settings, prealign=settings.transform, resolution=settings.resolution or finest)
    return resolved(settings, pair.fixed.grid, recipes, finest)


@dataclass(frozen=True)
class Input:
    """An image as it was given. The mask is boolean, on any grid."""

    image: Volume
    mask: Volume | None = None
    tags: Tags = field(default_factory=Tags)


@dataclass(frozen=True)
class Prepared:
    pair: Pair
    alignment: Alignment
    plan: Plan
    one_contrast: bool
    evened: str | None  # the scan whose gain or shading was corrected

    @property
    def shows_changes(self) -> bool:
        """Whether a difference in brightness means that tissue has come or gone."""
        is_plain = self.plan.field_of_view == "whole" or self.pair.fixed.modality == "mask"
        return self.plan.subjects == "same" and self.one_contrast and not is_plain


def _on_one_scale(pair: Pair) -> tuple[Pair, str | None]:
    """The moving scan is brought to the fixed one's scale, unless it has the better Hounsfield units."""
    fixed, moving = pair.fixed, pair.moving
    is_fixed = moving.modality == "ct" and (fixed.modality != "ct" or (fixed.is_cone_beam and not moving.is_cone_beam))
    role, own, reference = ("fixed", fixed, moving) if is_fixed else ("moving", moving, fixed)
    correct = without_scatter if own.is_cone_beam and reference.modality == "ct" else evened
    image = correct(own, reference, pair.affine if is_fixed else np.linalg.inv(pair.affine))
    if image is None:
        return pair, None
    corrected = own.rescaled(image, reference)
    return replace(pair, fixed=corrected) if is_fixed else replace(pair, moving=corrected), role


def prepare(
    fixed: Input,
    moving: Input,
    settings: Settings,
    progress: Progress,
    pairs: PointPairs | None = None,
    farthest: Volume | None = None,
) -> Prepared:
    """`farthest` is the phase of a sequence that is least like the fixed one."""
    if settings.spacing and not settings.resolution:
        settings = replace(settings, resolution=settings.spacing / 6)
    resolution, whole = finest_resolution(settings, fixed.image.grid), settings.field_of_view == "whole"

    def surveyed(given: Input, modality: str) -> Survey:
        return survey(given.image, given.mask, given.tags, resolution, modality, whole)

    progress.part(0, 0.4, "Preparing the images")
    surveys = together(
        lambda: surveyed(fixed, settings.fixed_modality), lambda: surveyed(moving, settings.moving_modality)
    )
    stays = settings.prealign == "none" and settings.transform == "deformable"
    may_scale = "rigid" not in (settings.prealign, settings.transform) and settings.subjects != "same"
    aligning = progress.part(0.4, 1, "Aligning")
    alignment, _ = together(
        lambda: align(*surveys, settings.seed, aligning, pairs, stays=stays, may_scale=may_scale),
        # The choice of a plan for two CT scans will ask for them.
        lambda: all(each.modality == "ct" for each in surveys) and surveys[0].lungs,
    )
    other = surveyed(Input(farthest), settings.moving_modality) if farthest else None
    pair, corrected = Pair(*surveys, alignment.best.rigid.affine, other), None
    pair = pair if whole or fixed.tags.is_picture else without_surplus(pair, alignment.best.stretched.affine)
    one_contrast = _has_one_contrast(pair, alignment)
    kinds = {each.modality for each in surveys}
    if one_contrast and settings.shading != "keep" and "mask" not in kinds and not fixed.tags.is_picture:
        pair, corrected = _on_one_scale(pair)
    plan = _chosen_plan(pair, alignment, settings, one_contrast)
    is_ct = pair.fixed.modality == pair.moving.modality == "ct"
    # A range that reaches down to air is meant to show the lungs.
    if is_ct and not whole and (plan.intensity_min or 0) > _LUNG_BELOW_HU:
        pair = replace(pair, fixed=without_gas(pair.fixed), moving=without_gas(pair.moving))
    poses = {"none": alignment.headers, "rigid": alignment.best.rigid.affine, "affine": alignment.best.stretched.affine}
    return Prepared(replace(pair, affine=poses[plan.prealign]), alignment, plan, one_contrast, corrected)
