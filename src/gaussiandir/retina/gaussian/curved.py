"""From a first guess to one smooth map for the whole overlap, by matching patches of vessels.

A turned sphere seen by a weak-perspective camera moves by a quadratic; the lens adds a little of the third degree.
"""

from functools import partial
from typing import NamedTuple

from gaussiandir.retina.alignment import Matches, PointMap
from gaussiandir.retina.check import CHECK_SIZE
from gaussiandir.retina.models import Frame, Polynomial
from gaussiandir.retina.outliers import trimmed
from gaussiandir.retina.patches import Overlay, match_patches
from gaussiandir.retina.photograph import Photograph

_ALIKE, _LEAD = 0.45, 0.08


class _Round(NamedTuple):
    """Lengths are in view pixels."""

    reach: int
    degree: int
    ridge: float
    tolerances: tuple[float, ...]


_ROUNDS = (
    _Round(14, 2, 0.3, (10, 6, 4, 3, 3)),
    _Round(10, 2, 0.05, (6, 4, 3, 3)),
    _Round(6, 3, 0.05, (4, 3, 2, 1.5)),
)


def curved_fit(fixed: Photograph, moving: Photograph, start: PointMap) -> tuple[PointMap, Matches]:
    views, frame = (fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE)), Frame(fixed.centre, fixed.diameter / 2)
    model = start
    for each in _ROUNDS:
        patches = match_patches(Overlay(*views, model), each.reach)
        model, kept = trimmed(
            patches.matches[(patches.scores > _ALIKE) & (patches.leads > _LEAD)],
            model,
            partial(Polynomial.fit, frame=frame, degree=each.degree, ridge=each.ridge),
            [tolerance * moving.diameter / CHECK_SIZE for tolerance in each.tolerances],
        )
    return model, kept
