"""All that comes before the fit: surveying both scans, aligning them, and choosing the plan."""

from dataclasses import dataclass, field, replace

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Pair
from gaussiandir.gaussian.choices import chosen_plan, has_one_contrast
from gaussiandir.gaussian.guidance import PointPairs
from gaussiandir.gaussian.linear.align import Alignment, align
from gaussiandir.gaussian.plan import Plan, finest_resolution
from gaussiandir.gaussian.similarity.shading import evened
from gaussiandir.gaussian.survey.survey import Survey, survey
from gaussiandir.gaussian.survey.tags import Tags
from gaussiandir.geometry.grid import Volume
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings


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


def _on_one_scale(pair: Pair) -> tuple[Pair, str | None]:
    """The moving scan is brought to the fixed one's scale, unless it has the better Hounsfield units."""
    fixed, moving = pair.fixed, pair.moving
    if moving.modality == "ct" and (fixed.modality != "ct" or (fixed.is_cone_beam and not moving.is_cone_beam)):
        image = evened(fixed, moving, pair.affine)
        return (replace(pair, fixed=fixed.rescaled(image, moving)), "fixed") if image else (pair, None)
    image = evened(moving, fixed, np.linalg.inv(pair.affine))
    return (replace(pair, moving=moving.rescaled(image, fixed)), "moving") if image else (pair, None)


def prepare(
    fixed: Input,
    moving: Input,
    settings: Settings,
    progress: Progress,
    pairs: PointPairs | None = None,
    farthest: Volume | None = None,
) -> Prepared:
    """`farthest` is the phase of a sequence that is least like the fixed one."""
    resolution, whole = finest_resolution(settings, fixed.image.grid), settings.field_of_view == "whole"

    def surveyed(given: Input, modality: str) -> Survey:
        return survey(given.image, given.mask, given.tags, resolution, modality, whole)

    progress.part(0, 0.4, "Preparing the images")
    surveys = surveyed(fixed, settings.fixed_modality), surveyed(moving, settings.moving_modality)
    stays = settings.prealign == "none" and settings.transform == "deformable"
    alignment = align(*surveys, settings.seed, progress.part(0.4, 1, "Aligning"), pairs, stays=stays)
    other = surveyed(Input(farthest), settings.moving_modality) if farthest else None
    pair, corrected = Pair(*surveys, alignment.best.affine, other), None
    one_contrast = has_one_contrast(pair, alignment)
    kinds = {each.modality for each in surveys}
    if one_contrast and settings.shading != "keep" and "mask" not in kinds:
        pair, corrected = _on_one_scale(pair)
    plan = chosen_plan(pair, alignment, settings, one_contrast)
    poses = {"none": alignment.headers, "rigid": alignment.best.affine, "affine": alignment.stretched.affine}
    return Prepared(replace(pair, affine=poses[plan.prealign]), alignment, plan, one_contrast, corrected)
