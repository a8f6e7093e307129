"""Whether a registration worked, judged without ground truth. docs/method.md says how the limits were chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gaussiandir.settings import Settings

_POOR_DETAIL, _POOR_OVERALL = 0.55, 0.6
_CONVINCING = 0.9
_TINY_OVERLAP, _SMALL_OVERLAP = 0.15, 0.5
_LOPSIDED = 1.6
_MUCH_EXTREME = 0.035


@dataclass(frozen=True)
class Verdict:
    failures: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "failed" if self.failures else "doubtful" if self.cautions else "ok"


def judge(
    agreements: Mapping[str, Mapping[str, float]],
    stretches: np.ndarray,
    volume_ratios: np.ndarray,
    folded_percent: float,
    settings: Settings,
) -> Verdict:
    """Weigh each part's agreement, the linear stage's scale factors, and the deformation's own volume changes."""
    verdict = Verdict()
    for number, (part, agreement) in enumerate(agreements.items()):
        overall, detail, overlap = agreement["correlation"], agreement["local_correlation"], agreement["overlap"]
        convincing = min(overall, detail) >= _CONVINCING
        # The first part is what the user came for; the rest can only raise doubt.
        serious = verdict.failures if number == 0 and not convincing else verdict.cautions
        if (detail < _POOR_DETAIL and overall < _CONVINCING) or (overall < _POOR_OVERALL and detail < 0.75):
            serious.append(
                f"The aligned images agree poorly in the {part} (correlation {overall:.2f}, {detail:.2f} in detail). "
                "Check that both show the same anatomy with the same contrast, and that their orientation is right."
            )
        elif detail < _POOR_DETAIL / 2:
            verdict.cautions.append(
                f"The aligned images share almost no fine detail in the {part} (correlation {detail:.2f}), so only "
                "their outlines guided the result. Look at it before use."
            )
        if overlap < _SMALL_OVERLAP:
            (serious if overlap < _TINY_OVERLAP else verdict.cautions).append(
                f"Only {overlap:.0%} of the fixed {part} has a counterpart in the moving image; elsewhere the "
                "motion is a guess. Check the masks and the fields of view."
            )
        if number == 0 and stretches.max() > _LOPSIDED * stretches.min():
            serious.append(
                f"The images were scaled by {stretches.max():.2f} one way and {stretches.min():.2f} another. "
                "Check their voxel sizes, and that they show the same anatomy."
            )
    # Settings that allow unusual compression, as for heart chambers or two people's ventricles, expect it too.
    ratio = 2.5 if settings.min_jacobian >= Settings.min_jacobian else 6
    extreme = np.mean((volume_ratios > ratio) | (volume_ratios < 1 / ratio))
    if extreme > _MUCH_EXTREME:
        verdict.cautions.append(
            f"{extreme:.0%} of the tissue changes its volume more than {ratio}-fold. That is usual "
            "between two people, but not within one. Look at the Jacobian map."
        )
    if folded_percent > 0:
        (verdict.failures if settings.min_jacobian else verdict.cautions).append(
            f"The field folds in {folded_percent:.2g}% of the voxels. Raise smoothness or min_jacobian."
        )
    return verdict
