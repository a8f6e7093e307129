"""From a first guess to one smooth map for the whole overlap, by matching patches of vessels.

A turned sphere seen by a weak-perspective camera moves by a quadratic; the lens adds a little of the third degree.
"""

from gaussiandir.retina.alignment import Matches, PointMap
from gaussiandir.retina.check import CHECK_SIZE
from gaussiandir.retina.models import Frame, Polynomial
from gaussiandir.retina.outliers import trimmed
from gaussiandir.retina.patches import Overlay, patch_matches
from gaussiandir.retina.photograph import Photograph

_ALIKE = 0.45
# The search's reach and the patches' stride; the degree and its ridge; tolerances in view pixels.
_ROUNDS = (
    (12, 0.75, 2, 0.3, (8, 5, 3, 2)),
    (6, 0.5, 3, 0.01, (4, 2.5, 1.5, 1, 1)),
)


def curved_fit(fixed: Photograph, moving: Photograph, start: PointMap) -> tuple[PointMap, Matches]:
    views, frame = (fixed.view(CHECK_SIZE), moving.view(CHECK_SIZE)), Frame(fixed.centre, fixed.diameter / 2)
    model = start
    for reach, stride, degree, ridge, tolerances in _ROUNDS:
        matches, scores = patch_matches(Overlay(*views, model), reach, stride)
        model, kept = trimmed(
            matches[scores > _ALIKE],
            model,
            lambda kept: Polynomial.fit(kept, frame, degree, model, ridge),  # noqa: B023
            [tolerance * moving.diameter / CHECK_SIZE for tolerance in tolerances],
        )
    return model, kept
