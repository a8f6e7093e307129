"""All that comes before the fit: surveying both scans, aligning them, and choosing the plan."""

from dataclasses import dataclass, field, replace

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Pair
from gaussiandir.gaussian.choices import chosen_plan, has_one_contrast
from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.gaussian.linear.align import Alignment, align
from gaussiandir.gaussian.plan import Plan, finest_resolution
from gaussiandir.gaussian.similarity.shading import evened, without_scatter
from gaussiandir.gaussian.survey.survey import Survey, survey
from gaussiandir.gaussian.survey.tags import Tags
from gaussiandir.gaussian.unmatched import without_gas, without_surplus
from gaussiandir.geometry.grid import Volume
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings

_LUNG_BELOW_HU = -500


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
    surveys = surveyed(fixed, settings.fixed_modality), surveyed(moving, settings.moving_modality)
    stays = settings.prealign == "none" and settings.transform == "deformable"
    may_scale = "rigid" not in (settings.prealign, settings.transform) and settings.subjects != "same"
    alignment = align(
        *surveys, settings.seed, progress.part(0.4, 1, "Aligning"), pairs, stays=stays, may_scale=may_scale
    )
    other = surveyed(Input(farthest), settings.moving_modality) if farthest else None
    pair, corrected = Pair(*surveys, alignment.best.rigid.affine, other), None
    pair = pair if whole else without_surplus(pair, alignment.best.stretched.affine)
    one_contrast = has_one_contrast(pair, alignment)
    kinds = {each.modality for each in surveys}
    if one_contrast and settings.shading != "keep" and "mask" not in kinds:
        pair, corrected = _on_one_scale(pair)
    plan = chosen_plan(pair, alignment, settings, one_contrast)
    is_ct = pair.fixed.modality == pair.moving.modality == "ct"
    # A range that reaches down to air is meant to show the lungs.
    if is_ct and not whole and (plan.intensity_min or 0) > _LUNG_BELOW_HU:
        pair = replace(pair, fixed=without_gas(pair.fixed), moving=without_gas(pair.moving))
    poses = {"none": alignment.headers, "rigid": alignment.best.rigid.affine, "affine": alignment.best.stretched.affine}
    return Prepared(replace(pair, affine=poses[plan.prealign]), alignment, plan, one_contrast, corrected)
