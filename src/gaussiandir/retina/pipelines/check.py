"""Matching patches of vessels, and judging by them whether a transform lays one photograph on the other."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gaussiandir.errors import NoReliableMatch
from gaussiandir.photograph import CHECK_SIZE, Matches, Photograph, PointMap, View, long_vessels, vessel_map
from gaussiandir.retina.pipelines.matches import Frame, Polynomial, trimmed

_NODE_STEP = 8
PATCHES_ACROSS = 12
_LEAST_INSIDE = 0.7
_SAME_PLACE = 3
_REACH = 8
_ALIKE = 0.55
_LEAST_PATCHES, _LEAST_SHARE, _CONVINCING_SHARE = 20, 0.25, 0.5
# As a share of the diameter: FIRE's limit for success, 12.5 px.
_MISS = 0.0046
_MANY_MISSES = 0.1
_SOME_VESSEL = 0.005
_CLEAR, _UNLIKE, _ASTRAY, _LARGE_CLASH = 0.16, 0.4, 3, 12


@dataclass(frozen=True, eq=False)
class Overlay:
    """The moving view laid on the fixed one, by a map between the photographs' pixels."""

    fixed: View
    moving: View
    fixed_to_moving: PointMap

    @cached_property
    def _places(self) -> np.ndarray:
        # The map is smooth, so it is computed on a lattice that reaches one node past every side.
        count = self.fixed.size // _NODE_STEP + 3
        along = (np.arange(count) - 0.5) * _NODE_STEP - 0.5
        nodes = self.fixed.to_photograph(np.stack(np.meshgrid(along, along), axis=-1))
        places = np.nan_to_num(self.moving.from_photograph(self.fixed_to_moving(nodes)), nan=-1e4).clip(-1e4, 1e4)
        dense = cv2.resize(places.astype(np.float32), (count * _NODE_STEP,) * 2, interpolation=cv2.INTER_LINEAR)
        return dense[_NODE_STEP:, _NODE_STEP:][: self.fixed.size, : self.fixed.size]

    def laid(self, image: np.ndarray) -> np.ndarray:
        """An image of the moving view, on the fixed view."""
        return cv2.remap(image, self._places, None, cv2.INTER_LINEAR)

    @cached_property
    def shared(self) -> np.ndarray:
        return self.fixed.mask & (self.laid(self.moving.mask.astype(np.float32)) > 0.5)

    @cached_property
    def vessels(self) -> tuple[np.ndarray, np.ndarray]:
        return vessel_map(self.fixed), self.laid(vessel_map(self.moving))

    def has_long_vessels(self, centres: np.ndarray) -> np.ndarray:
        """Whether both views have some in the patch around each of these points of the fixed photograph."""
        fixed, moving = (long_vessels(view).astype(np.float32) for view in (self.fixed, self.moving))
        patch = (self.fixed.size // PATCHES_ACROSS,) * 2
        shares = np.minimum(*(cv2.blur(each * self.shared, patch) for each in (fixed, self.laid(moving))))
        columns, rows = np.rint(self.fixed.from_photograph(centres)).astype(int).clip(0, self.fixed.size - 1).T
        return shares[rows, columns] > _SOME_VESSEL

    def correlation(self) -> float:
        fixed, moving = (image[self.shared] for image in self.vessels)
        return float(np.corrcoef(fixed, moving)[0, 1]) if len(fixed) and fixed.std() * moving.std() > 0 else 0.0


def _peak(scores: np.ndarray) -> tuple[float, float, float, float]:
    """The highest score's x and y, between pixels; that score; and its lead over any other place's.

    One on the rim is no peak, and scores 0.
    """
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if not (0 < x < scores.shape[1] - 1 and 0 < y < scores.shape[0] - 1):
        return x, y, 0, 0
    between = [
        (after - before) / max(2 * (2 * best - before - after), 1e-6)
        for before, _, after in (scores[y, x - 1 : x + 2].tolist(), scores[y - 1 : y + 2, x].tolist())
    ]
    cv2.circle(scores, (x, y), _SAME_PLACE, (-1,), cv2.FILLED)
    return x + between[0], y + between[1], best, best - scores.max()


@dataclass(frozen=True, eq=False)
class Patches:
    """Each patch's best match in the photographs' pixels, the correlation there, and its lead over the next best.

    A patch with one straight vessel fits anywhere along it, and has no lead. `contrasts` are the standard deviations of
    the vessel map in whichever photograph shows less there.
    """

    matches: Matches
    scores: np.ndarray
    leads: np.ndarray
    contrasts: np.ndarray


def match_patches(overlay: Overlay, reach: int) -> Patches:
    """Patches of the overlap, half their side apart, each looked for within `reach` view pixels."""
    side = overlay.fixed.size // PATCHES_ACROSS
    fixed, moving = (np.pad(image * overlay.shared, side + reach) for image in overlay.vessels)
    inside = cv2.boxFilter(np.pad(overlay.shared, side + reach).astype(np.float32), -1, (side, side), anchor=(0, 0))
    starts = range(reach + side // 2, len(fixed) - side - reach, round(side / 2))
    rows = []
    for top, left in ((top, left) for top in starts for left in starts if inside[top, left] > _LEAST_INSIDE):
        patch = fixed[top : top + side, left : left + side]
        around = moving[top - reach : top + side + reach, left - reach : left + side + reach]
        contrast = min(cv2.meanStdDev(each)[1].item() for each in (patch, around[reach:-reach, reach:-reach]))
        rows.append([left, top, *_peak(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)), contrast])
    table = np.reshape(rows, (-1, 7))
    centres = table[:, :2] + (side - 1) / 2 - side - reach
    starting, found = (overlay.fixed.to_photograph(points) for points in (centres, centres + table[:, 2:4] - reach))
    return Patches(Matches(starting, overlay.fixed_to_moving(found)), *table[:, 4:].T)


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
    clear = patches.contrasts > _CLEAR
    # The fine lines of an angiogram are capillaries, and those of a small picture grain. The other need not have them.
    if any(each.polarity != "dark" or each.diameter < CHECK_SIZE for each in (fixed, moving)):
        clear &= overlay.has_long_vessels(patches.matches.fixed)
    clash = _largest_run(patches.matches.fixed[unmatched & clear], fixed.diameter)
    return VesselCheck(len(patches.matches), agreeing.misses(fixed_to_moving), _MISS * moving.diameter, clash)


def _largest_run(centres: np.ndarray, diameter: float) -> int:
    # Patches lie half a side apart, so this joins the diagonal neighbours too.
    adjoining = cdist(centres, centres) < 0.75 * diameter / PATCHES_ACROSS
    return int(np.bincount(connected_components(adjoining)[1], minlength=1).max())
