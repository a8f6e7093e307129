"""What the engine chose, as the report tells it."""

from gaussiandir.gaussian.engine import Fit
from gaussiandir.gaussian.preparation import Prepared
from gaussiandir.gaussian.survey.survey import Survey

_MODALITIES = {"ct": "CT", "mr": "MR", "pet": "PET", "mask": "a mask", "other": "MR or another kind"}
_SEARCHES = {
    "nothing": "as the headers place them",
    "headers": "from the headers, which fit well",
    "square turns": "after trying every shift and every quarter turn",
    "sizes": "after making both subjects one size",
    "all turns": "after trying every shift and every turn",
}


def _scan(survey: Survey) -> str:
    return "cone-beam CT" if survey.is_cone_beam else _MODALITIES[survey.given_modality]


def _compared(prepared: Prepared, fit: Fit) -> str:
    plan = fit.parts[0].plan
    words = f"by {plan.measure.words}"
    if plan.intensity_min is not None and plan.intensity_max is not None:
        unit = " HU" * (prepared.pair.fixed.modality == "ct")
        words += f", from {plan.intensity_min:g} to {plan.intensity_max:g}{unit}"
    return words + (f", with the {prepared.evened} scan's brightness evened out" if prepared.evened else "")


def _motion(prepared: Prepared, fit: Fit) -> str:
    plan = prepared.plan
    linear = (
        "no linear stage" if plan.prealign == "none" else f"{plan.prealign}, {_SEARCHES[prepared.alignment.searched]}"
    )
    if plan.transform != "deformable":
        return linear
    if fit.fixed_to_moving.is_linear:
        return f"{linear}; the images show no deformation"
    kept = ["soft tissue its volume"] * bool(plan.volume_stiffness and prepared.pair.fixed.grid.free_axes.all())
    kept += ["bone its shape"] * any(part.bone for part in fit.parts)
    words = f"{linear}; then a field with Gaussians {fit.parts[0].plan.spacing:.3g} mm apart"
    return words + (f", in which {' and '.join(kept).replace(' its', ' keeps its', 1)}" if kept else "")


def described_choices(prepared: Prepared, fit: Fit) -> dict[str, str]:
    surveys = {"fixed": prepared.pair.fixed, "moving": prepared.pair.moving}
    contrast = "one contrast" if prepared.one_contrast else "two contrasts"
    whose = "one patient" if prepared.plan.subjects == "same" else "two subjects"
    left_out = [f"{role}: {', '.join(survey.left_out)}" for role, survey in surveys.items() if survey.left_out]
    left_out += [f"{fit.unmatched:.1%} of the tissue, which is in one scan only"] * (fit.unmatched > 0)
    choices = {
        "scans": f"fixed {_scan(surveys['fixed'])}, moving {_scan(surveys['moving'])}; {contrast}, {whose}",
        "anatomy": fit.anatomy.words,
        "left_out": "; ".join(left_out),
        "compared": _compared(prepared, fit),
        "motion": _motion(prepared, fit),
    }
    return {name: words for name, words in choices.items() if words}
