"""Which anatomy a plan asks for."""

from gaussiandir.gaussian.anatomy.heart import Heart
from gaussiandir.gaussian.anatomy.parts import Anatomy
from gaussiandir.gaussian.anatomy.sliding import LungsAlone, SlidingLungs
from gaussiandir.gaussian.plan import Plan


def anatomy_of(plan: Plan, *, is_masked: bool, is_refining: bool) -> Anatomy:
    """A mask takes the place of a region. The heart is found by its motion, and a refinement has none left to find."""
    if plan.sliding == "lungs":
        return SlidingLungs()
    if plan.region == "lungs" and not is_masked:
        return LungsAlone()
    if plan.region == "heart" and not is_masked and not is_refining:
        return Heart()
    return Anatomy()
