"""Whether a transform lays one photograph's vessels on the other's, judged alike for every pipeline.

docs/retina.md says how the limits were chosen.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gaussiandir.errors import NoReliableMatch
from gaussiandir.retina.alignment import PointMap
from gaussiandir.retina.models import Frame, Polynomial
from gaussiandir.retina.outliers import trimmed
from gaussiandir.retina.patches import PATCHES_ACROSS, Overlay, match_patches
from gaussiandir.retina.photograph import Photograph

CHECK_SIZE = 384
_REACH = 8
_ALIKE = 0.55
_LEAST_PATCHES, _LEAST_SHARE, _CONVINCING_SHARE = 20, 0.25, 0.5
# As a share of the diameter: FIRE's limit for success, 12.5 px.
_MISS = 0.0046
_MANY_MISSES = 0.1
_CLEAR, _UNLIKE, _ASTRAY, _LARGE_CLASH = 0.16, 0.4, 3, 12


@dataclass(frozen=True)
class VesselCheck:
    """Of the overlap's patches, those that agree have a look-alike nearby, where their neighbours say it should be.

    `misses` are their distances from it, and `limit` is the largest harmless one, in moving pixels. `clash` is the
    largest run of adjoining patches in which both photographs show clear vessels, but not the same ones.
    """

    patches: int
    misses: np.ndarray
    limit: float
    clash: int

    @property
    def agreeing(self) -> int:
        return len(self.misses)

    @property
    def is_match(self) -> bool:
        return self.agreeing >= max(_LEAST_PATCHES, _LEAST_SHARE * self.patches)

    @property
    def is_convincing(self) -> bool:
        return self.agreeing >= max(2 * _LEAST_PATCHES, _CONVINCING_SHARE * self.patches)

    def require_match(self) -> None:
        if self.patches < _LEAST_PATCHES:
            raise NoReliableMatch("the photographs overlap too little, or not at all")
        if not self.is_match:
            raise NoReliableMatch(
                f"the vessels agree in only {self.agreeing} of {self.patches} patches, as those of different eyes or "
                "of different parts of one eye do"
            )

    def cautions(self) -> list[str]:
        cautions = []
        if not self.is_convincing:
            cautions.append(
                f"The vessels could be matched in only {self.agreeing} of the overlap's {self.patches} patches; "
                "elsewhere the motion is a guess. Look at the checkerboard before use."
            )
        elif self.clash >= _LARGE_CLASH:
            cautions.append(
                f"The vessels do not match in one part of the overlap, {self.clash} of its {self.patches} patches. The "
                "eye has changed there, or the motion is wrong. Look at the checkerboard before use."
            )
        if (share := np.mean(self.misses > self.limit)) > _MANY_MISSES:
            cautions.append(
                f"The vessels are still over {self.limit:.1f} px apart in {share:.0%} of the overlap. Look at the "
                "checkerboard before use, or try another method."
            )
        return cautions


def check_vessels(fixed: Photograph, moving: Photograph, fixed_to_moving: PointMap) -> VesselCheck:
    overlay = Overlay(fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE), fixed_to_moving)
    patches = match_patches(overlay, _REACH)
    frame, pixel = Frame(fixed.centre, fixed.diameter / 2), moving.diameter / CHECK_SIZE
    try:
        agreeing = trimmed(
            patches.matches[patches.scores > _ALIKE],
            fixed_to_moving,
            lambda kept: Polynomial.fit(kept, frame, 2, fixed_to_moving, ridge=0.1),
            [pixel * tolerance for tolerance in (6, 4, 3, 2, 2)],
        )[1]
    except NoReliableMatch:
        agreeing = patches.matches[:0]
    unmatched = (patches.scores < _UNLIKE) | (patches.matches.misses(fixed_to_moving) > _ASTRAY * pixel)
    clash = _largest_run(patches.matches.fixed[unmatched & (patches.contrasts > _CLEAR)], fixed.diameter)
    return VesselCheck(len(patches.matches), agreeing.misses(fixed_to_moving), _MISS * moving.diameter, clash)


def _largest_run(centres: np.ndarray, diameter: float) -> int:
    # Patches lie half a side apart, so this joins the diagonal neighbours too.
    adjoining = cdist(centres, centres) < 0.75 * diameter / PATCHES_ACROSS
    return int(np.bincount(connected_components(adjoining)[1], minlength=1).max())
