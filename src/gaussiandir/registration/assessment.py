"""What the engine chose and what its fit is worth, as the report tells it."""

from typing import Any

import numpy as np

from gaussiandir.compiled.together import together
from gaussiandir.gaussian.agreement import agreement
from gaussiandir.gaussian.anatomy.parts import Pair, Part
from gaussiandir.gaussian.engine import Fit
from gaussiandir.gaussian.linear.align import Alignment
from gaussiandir.gaussian.preparation import Prepared
from gaussiandir.gaussian.survey.survey import Survey
from gaussiandir.geometry.transform import Transform, jacobian_determinants, jacobian_summary, linear_motion
from gaussiandir.registration.verdict import Evidence, Expectation, Poses, judge

_PROBES = 20_000
_USUAL_LEAST_JACOBIAN = 0.1
_MODALITIES = {"ct": "CT", "mr": "MR", "pet": "PET", "mask": "a mask", "other": "MR or another kind"}
_SEARCHES = {
    "nothing": "as the headers place them",
    "headers": "from the headers, which fit well",
    "square turns": "after trying every shift and every quarter turn",
    "sizes": "after making both subjects one size",
    "all turns": "after trying every shift and every turn",
}
_PICTURE_SEARCHES = {"sizes": "after trying every shift and every turn, at several magnifications"}


def _poses(alignment: Alignment, pair: Pair, unit: str) -> Poses | None:
    if alignment.searched == "nothing":
        return None
    best, runner_up, words = alignment.best, alignment.runner_up, ""
    if runner_up:
        apart = linear_motion(np.linalg.inv(best.rigid.affine) @ runner_up.rigid.affine, pair.fixed.grid.centre)
        words = f"{np.linalg.norm(apart.shift):.3g} {unit} away and turned by {apart.whole_turn:.0f}°"
    scores = [each.score if each else 0.0 for each in (runner_up, alignment.mirrored)]
    handedness = np.linalg.det(pair.fixed.grid.axes @ pair.moving.grid.axes)
    return Poses(best.score, scores[0], words, scores[1], bool(handedness < 0 and pair.fixed.grid.free_axes.all()))


def _expectation(prepared: Prepared) -> Expectation:
    plan, surveys = prepared.plan, (prepared.pair.fixed, prepared.pair.moving)
    return Expectation(
        subjects=plan.subjects,
        across_contrasts=plan.measure.across_contrasts,
        is_linear=plan.transform != "deformable",
        is_drawn=any(survey.modality == "mask" for survey in surveys),
        is_noisy=any(survey.is_cone_beam for survey in surveys),
        is_functional=any(survey.modality == "pet" for survey in surveys),
        # Plans that allow unusual compression, as for heart chambers or two people's ventricles, expect it too.
        may_compress=plan.min_jacobian < _USUAL_LEAST_JACOBIAN or prepared.pair.fixed.tags.is_picture,
        may_fold=not plan.min_jacobian,
        contrasts_differ=not prepared.one_contrast,
        are_pictures=prepared.pair.fixed.tags.is_picture,
    )


def assess(
    prepared: Prepared,
    fit: Fit,
    transform: Transform,
    cautions: list[str],
    jacobian: dict[str, float] | None = None,
    *,
    unit: str = "mm",
    focus: Alignment | None = None,
) -> dict[str, Any]:
    """`transform` is the fit's own, followed by the initial transform if there was one.

    `jacobian` is its summary, if that has been measured on a finer grid than the fixed one. `focus` has the poses
    of the region that a linear fit was confined to.
    """
    fixed = prepared.pair.fixed.source
    main = fit.parts[0]
    unmoved = Transform.linear(np.eye(4), fixed)

    def agreements(part: Part) -> dict[str, dict[str, float]]:
        return {"before": agreement(fit.uncut or part, unmoved), "after": agreement(part, fit.fixed_to_moving)}

    measured_on = fixed.lattice((0, 0, 0), 1, np.minimum(fixed.shape, 2)) if transform.is_linear else fixed
    determinants, others = together(
        lambda: jacobian_determinants(transform, measured_on),
        lambda: ({part.name: agreements(part) for part in fit.parts}, transform.largest_motion(fixed)),
    )
    parts, largest_motion = others
    jacobian = jacobian or jacobian_summary(determinants)
    probes = np.clip(np.rint(fixed.world_to_index(main.probes(_PROBES))), 0, np.array(measured_on.shape) - 1)
    free = np.linalg.qr(fixed.axes[:, fixed.free_axes])[0]
    poses = _poses(prepared.alignment, prepared.pair, unit)
    before, after = (parts[main.name][when]["local_correlation"] for when in ("before", "after"))
    evidence = Evidence(
        {name: part["after"] for name, part in parts.items()},
        np.linalg.svd(fit.fixed_to_moving.affine[:3, :3] @ free, compute_uv=False),
        determinants.array[*probes.astype(int).T] / np.linalg.det(transform.affine),
        jacobian["folded_percent"],
        poses,
        fit.unmatched,
        before,
        _poses(focus, prepared.pair, unit) if focus else None,
    )
    verdict = judge(evidence, _expectation(prepared))
    verdict.cautions.extend(cautions)
    search = {name: getattr(poses, name) for name in ("best", "runner_up", "mirrored")} if poses else {}
    return {
        "status": verdict.status,
        "warnings": verdict.failures + verdict.cautions,
        "similarity": {
            "measure": "local_correlation",
            "part": main.name,
            "before": before,
            "after": after,
            "parts": parts,
        },
        "search": {"tried": prepared.alignment.searched, **search},
        "jacobian": jacobian,
        "largest_motion": round(largest_motion, 9),  # or no motion would show as 6e-14 mm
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


def _motion(prepared: Prepared, fit: Fit, unit: str) -> str:
    plan = prepared.plan
    searches = _SEARCHES | _PICTURE_SEARCHES if prepared.pair.fixed.tags.is_picture else _SEARCHES
    linear = (
        "no linear stage" if plan.prealign == "none" else f"{plan.prealign}, {searches[prepared.alignment.searched]}"
    )
    if plan.transform != "deformable":
        return linear
    if fit.fixed_to_moving.is_linear:
        return f"{linear}; the images show no deformation"
    if not fit.fields:
        return f"{linear}; then a field around the guiding structures"
    kept = ["soft tissue its volume"] * bool(plan.volume_stiffness and prepared.pair.fixed.grid.free_axes.all())
    kept += ["bone its shape"] * any(part.bone for part in fit.parts)
    words = f"{linear}; then a field with Gaussians {fit.parts[0].plan.spacing:.3g} {unit} apart"
    return words + (f", in which {' and '.join(kept).replace(' its', ' keeps its', 1)}" if kept else "")


def described_choices(prepared: Prepared, fit: Fit, unit: str = "mm") -> dict[str, str]:
    surveys = {"fixed": prepared.pair.fixed, "moving": prepared.pair.moving}
    contrast = "one contrast" if prepared.one_contrast else "two contrasts"
    whose = "one patient" if prepared.plan.subjects == "same" else "two subjects"
    left_out = [f"{role}: {', '.join(survey.left_out)}" for role, survey in surveys.items() if survey.left_out]
    left_out += [f"{fit.unmatched:.1%} of the tissue, which is in one scan only"] * (fit.unmatched > 0)
    scans = f"fixed {_scan(surveys['fixed'])}, moving {_scan(surveys['moving'])}; {contrast}, {whose}"
    choices = {
        "scans": f"two pictures; {contrast}" if prepared.pair.fixed.tags.is_picture else scans,
        "anatomy": fit.anatomy.words,
        "left_out": "; ".join(left_out),
        "compared": _compared(prepared, fit),
        "motion": _motion(prepared, fit, unit),
    }
    return {name: words for name, words in choices.items() if words}
