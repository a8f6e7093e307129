"""Two small animals' organs in two contrasts, such as a cleared brain and an atlas."""

from dataclasses import replace

import numpy as np

from gaussiandir.gaussian.anatomy.parts import Anatomy, Pair
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.plan import Plan
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.filters import blurred
from gaussiandir.geometry.grid import Volume

SPECIMEN_MM = 25.0
_SHADING_BLUR = 1 / 36  # of the subject's size
_DIM = 0.05  # Darker tissue is not brightened in full, as its noise would be too.


def shows_specimens(pair: Pair, plan: Plan) -> bool:
    is_scan = not pair.fixed.tags.is_picture and "mask" not in (pair.fixed.modality, pair.moving.modality)
    is_across = plan.subjects == "different" and plan.measure.across_contrasts
    return is_scan and is_across and pair.fixed.size < SPECIMEN_MM


class Specimen(Anatomy):
    words = "a specimen in two contrasts, with its shading taken out"

    def across_contrasts(self, scan: Scan, survey: Survey) -> Scan:
        """Light fades severalfold through cleared tissue, and without a sign, any slope would match that one."""
        values, shading = scan.image.array, blurred(scan.image, _SHADING_BLUR * survey.size).array
        return Scan(Volume(np.minimum(1.4 * values / (values + shading + 2 * _DIM), 1), scan.image.grid), scan.mask)

    def rough_plan(self, pair: Pair, plan: Plan) -> Plan:
        """Clearing changes an organ's shape so much that many affine maps fit about as well as the best."""
        spacing = max(pair.fixed.size / 5, plan.spacing)
        lengths = {"spacing": spacing, "window": 0.75 * spacing, "field_spacing": 0.4 * spacing}
        steps = {"levels": 3, "steps": 100, "coarse_steps": 100, "batch_size": 4096, "translation_rate": 0.05}
        field = {"similarity": "mind", "smoothness": 0.3, "slip": 0.3, "width": 0.5, "neighbours": 12, "shaping": 0}
        return replace(plan, resolution=max(spacing / 8, plan.resolution), **lengths | steps | field)  # type: ignore[arg-type]
