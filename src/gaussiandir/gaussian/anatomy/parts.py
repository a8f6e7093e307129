"""A part of an image that gets a field of its own, and the anatomy that has no parts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussiandir.compiled.together import together
from gaussiandir.errors import InputError
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.intensities import Scan, merged, sharpened, windowed
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.plan import Plan
from gaussiandir.gaussian.sampling import draw_samples
from gaussiandir.gaussian.similarity.measures import edge_strength
from gaussiandir.gaussian.subvoxel import antialiased
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.filters import coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import mask_on, points_within
from gaussiandir.geometry.transform import apply

_BONE_FROM_HU = 200
_HELD_OUT_CELLS = 3000


@dataclass(frozen=True)
class Pair:
    """Two surveyed scans, and roughly where the fixed one lies in the moving one."""

    fixed: Survey
    moving: Survey
    affine: np.ndarray
    farthest: Survey | None = None  # of a sequence: the phase least like the fixed one, which shows best what moves


@dataclass(frozen=True)
class Part:
    """Images ready to compare, where to compare them, and how."""

    name: str
    fixed: Scan
    moving: Scan
    region: Volume
    plan: Plan
    # From 0 to 1: how far this part's field counts in each place. The last part has None, and takes what is left.
    claim: Volume | None = None
    bone: Volume | None = None  # the share of it around each place of the fixed image's world
    # What the field is fitted on instead, on coarse voxels. They are too smooth to judge it by.
    antialiased: tuple[Scan, Scan] | None = None

    @cached_property
    def comparable(self) -> tuple[Scan, Scan]:
        """The fixed and the moving scan in a form that correlates where they match."""
        if not self.plan.measure.across_contrasts:
            return self.fixed, self.moving
        return edge_strength(self.fixed, self.plan.window / 8), edge_strength(self.moving, self.plan.window / 8)

    @cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """World points in small cells that no fit has seen, and the values of the first of `comparable` there."""
        image, random = self.comparable[0].image, np.random.default_rng(0)
        bundles = draw_samples(image, self.region, 0.6 * self.plan.window, _HELD_OUT_CELLS, random).bundles
        return apply(frame_to_world(image.grid), bundles[:, :3].transpose(0, 2, 1).reshape(-1, 3)), bundles[:, 3]

    def probes(self, most: int) -> np.ndarray:
        return points_within(self.region, most)


class Anatomy:
    """The whole image, in one field."""

    words = ""

    def parts(self, pair: Pair, plan: Plan) -> list[Part]:
        fixed, moving = windowed_pair(pair.fixed, pair.moving, plan)
        background = 0.05
        if plan.measure.across_contrasts:
            fixed, moving = self.across_contrasts(fixed, pair.fixed), self.across_contrasts(moving, pair.moving)
            background = 0.12
        if fixed.mask and pair.fixed.mask:
            region = fixed.mask
        else:
            region = within_mask(surroundings(fixed.image, plan.window / 2, background), fixed)
        return [Part("image", fixed, moving, region, plan, bone=bone_of(pair, plan))]

    def start(self, fields: list[GaussianField], parts: list[Part]) -> GaussianField | None:
        """What the next part's field begins as, given those fitted so far."""
        return None

    def across_contrasts(self, scan: Scan, survey: Survey) -> Scan:
        """What is dim in one stain can be bright in the other, so it must count."""
        if survey.modality == "ct" or survey.is_drawn:
            return scan
        return Scan(Volume(np.sqrt(scan.image.array), scan.image.grid), scan.mask)

    def rough_plan(self, pair: Pair, plan: Plan) -> Plan | None:
        """That of a quick field, if the affine stage is to be the linear part of one."""
        return None


def bone_of(pair: Pair, plan: Plan) -> Volume | None:
    for survey, to_fixed in ((pair.fixed, np.eye(4)), (pair.moving, np.linalg.inv(pair.affine))):
        if survey.modality == "ct" and plan.bone_stiffness:
            bone = coarsened(Volume(survey.thin.array >= _BONE_FROM_HU, survey.thin.grid), plan.window / 3)
            return Volume(np.clip(4 * bone.array - 0.4, 0, 1), bone.grid.moved(to_fixed))
    return None


def windowed_pair(fixed: Survey, moving: Survey, plan: Plan, *, antialias: bool = False) -> tuple[Scan, Scan]:
    """Both scans at the plan's resolution, with values from 0 to 1."""
    ranges = np.array([(plan.intensity_min, plan.intensity_max)] * 2, float)
    if np.isnan(ranges).any():
        found = np.array([survey.usual_window for survey in (fixed, moving)])
        if plan.measure.needs_one_scale:
            found[:] = found.min(), found.max()
        ranges = np.where(np.isnan(ranges), found, ranges)

    def scaled(role: str, survey: Survey, low: float, high: float) -> Scan:
        scan = Scan(sharpened(survey.image, plan.sharpen), survey.scan.mask)
        scan = antialiased(scan, plan.resolution) if antialias else scan
        # Clipped before voxels are merged, or a strong edge would seem to lie farther out than a weak one.
        image = windowed(scan.image, low, high) if low < high else None
        if image is None or image.array.min() == image.array.max():
            raise InputError(
                f"The {role} image has no contrast between {low:g} and {high:g}. Change intensity_min or intensity_max."
            )
        return merged(Scan(image, scan.mask), plan.resolution)

    return together(lambda: scaled("fixed", fixed, *ranges[0]), lambda: scaled("moving", moving, *ranges[1]))


def surroundings(image: Volume, reach: float, background: float = 0.05) -> Volume:
    """Everything within about `reach` of what is brighter than the background."""
    bright = coarsened(Volume(image.array > background, image.grid), reach)
    return Volume(bright.array > min(0.15, 0.5 * bright.array.max()), bright.grid)


def within_mask(region: Volume, scan: Scan) -> Volume:
    return Volume(region.array & mask_on(scan.mask, region.grid), region.grid) if scan.mask else region
