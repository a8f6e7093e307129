"""Other registrations of a result's images, run again or supplied by the user, where they are evidence about it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import SimpleITK as sitk

from gaussiandir import extras
from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.result_members import LARGE_STORAGE, REG_METHOD
from gaussiandir.io.settings_file import used_settings, with_roles_swapped
from gaussiandir.io.transforms import linear_matrix, read_itk_transform
from gaussiandir.progress import Progress
from gaussiandir.quality.consistency import Comparison, PointMapping
from gaussiandir.quality.region import DefinedMapping
from gaussiandir.quality.scans import Scan
from gaussiandir.results.report import ROLES, described_grid, is_linear
from gaussiandir.results.result import Result, is_retina, mapping_of

SUPPLY = "Give a registration in the other direction with `swapped`."
_SEEDS = 2
_SAME_SIMILARITY = 1e-3
# Of a voxel: no second registration comes this close at half of the points. Two matrices agree far better than fields.
_NUMERICAL, _NUMERICAL_IF_LINEAR = 0.01, 3e-4


@dataclass
class Repeats:
    """`reason` says why there is no swapped registration. It is for the page, so it names no file."""

    reseeded: list[PointMapping] = field(default_factory=list)
    moving_to_fixed: PointMapping | None = None
    reason: str = ""


def why_not_repeated(report: Mapping[str, Any]) -> str | None:
    method = report.get("method")
    if method == REG_METHOD:
        return "A registration that was read from a file cannot be run again."
    if report.get("storage") == LARGE_STORAGE or report.get("preview"):
        return "A large registration is not run again for a report."
    if method not in (("gaussian",) if is_retina(report) else ("gaussian", "dense")):
        return "This method cannot be run again from what its result records."
    if report.get("refined"):
        return "A refinement builds on an earlier result, so it cannot be run again from the images alone."
    if report.get("started_from"):
        return "A phase of a sequence builds on its neighbour, so it cannot be run again from two images alone."
    if report.get("initial_transform") is True:
        return "It started from a transform that was not kept as a file."
    return None


def repeated(
    report: Mapping[str, Any],
    scans: Mapping[str, Scan | None],
    masks: Mapping[str, Volume | None],
    *,
    swap: bool,
    threads: int | None,
    progress: Progress,
    notes: list[str],
) -> Repeats:
    if reason := why_not_repeated(report):
        return Repeats(reason=f"{reason} {SUPPLY}")
    for role in ROLES:
        if scans[role] is None:
            return Repeats(reason=f"The {role} image is missing. Give it with `{role}`.")
        if (report[role].get("mask") or report[role].get("masked")) and masks[role] is None:
            return Repeats(reason=f"The {role} mask is missing. Give it with `{role}_mask`.")
    # An inverted result is repeated by registering as its source was, and inverting that too.
    is_inverted = bool(report.get("inverted"))
    roles = ROLES[::-1] if is_inverted else ROLES
    # The network has no randomness, so its seed says next to nothing.
    count = 0 if report["method"] == "dense" else _SEEDS
    repeats = Repeats()

    def run(part: Progress, order: tuple[str, ...], seed: int, **changes: int) -> tuple[PointMapping, dict[str, Any]]:
        settings = used_settings(report) | changes | {"seed": seed % 2**32} | ({"threads": threads} if threads else {})
        settings = settings if order == ROLES else with_roles_swapped(settings)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RegistrationWarning)
            register = _registration(report, scans, masks, order, is_swapped=order != roles)
            again = register(progress=lambda fraction, _: part.reach(fraction), **settings)
        return mapping_of(again, "moving" if is_inverted else "fixed")[0], again.report

    def share(start: int, stop: int, stage: str) -> Progress:
        return progress.part(start / (count + swap), stop / (count + swap), stage)

    def has_the_same_inputs(again: Mapping[str, Any]) -> bool:
        if (is_alike := _started_alike(report, again)) or is_retina(report):
            return is_alike
        # Shading is evened out where the linear stage has put the scans, and that depends on the seed.
        first = run(share(1, 1, "Checking the inputs"), roles, report["seed"], steps=1, coarse_steps=1)[1]
        return _started_alike(report, first)

    try:
        for number in range(count):
            part = share(number, number + 1, "Registering with other seeds")
            transform, again = run(part, roles, report["seed"] + number + 1)
            if not number and not has_the_same_inputs(again):
                notes.append(
                    "The images, masks or initial transform are not those that were registered: their similarity "
                    "before registration differs from the recorded one. Give the right ones, or register again."
                )
                return Repeats(reason="The inputs are not those that were registered.")
            repeats.reseeded.append(transform)
        if swap:
            part = share(count, count + 1, "Registering the other way")
            repeats.moving_to_fixed, again = run(part, roles[::-1], report["seed"])
            notes += swapped_failure(again)
    except _Unrepeatable as error:
        repeats.reason = f"{error} {SUPPLY}"
    except InputError as error:
        warnings.warn(f"The images could not be registered again: {error}", stacklevel=3)
        repeats.reason = f"The images could not be registered again as they were. {SUPPLY}"
    return repeats


def swapped_failure(report: Mapping[str, Any]) -> list[str]:
    failed = report["status"] == "failed"
    return ["The swapped registration failed its own checks, so a disagreement may be its fault."] * failed


class _Unrepeatable(Exception):
    """The message is fit for the page."""


def _started_alike(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """The similarity before registration follows from the inputs, and not from the fit."""

    def before(report: Mapping[str, Any]) -> list[float]:
        parts = report["similarity"].get("parts", {})
        return [score for part in parts.values() for score in part["before"].values()]

    scores = before(first), before(second)
    return len(scores[0]) == len(scores[1]) and np.allclose(*scores, rtol=0, atol=_SAME_SIMILARITY)


def _registration(
    report: Mapping[str, Any],
    scans: Mapping[str, Any],
    masks: Mapping[str, Volume | None],
    order: tuple[str, ...],
    *,
    is_swapped: bool,
) -> Callable[..., Result]:
    """The call that made the result, with the report's roles in `order`. It still needs the settings."""
    if is_retina(report):
        from gaussiandir.retina.register import register_retina

        return partial(register_retina, *(scans[role].source for role in order))
    images = [image_of(scans[role].image) for role in order]
    if report["method"] == "dense":
        return partial(_dense, images[0], images[1], report["model"])
    from gaussiandir.registration.register import register

    inputs: dict[str, Any] = {"initial_transform": _start(report.get("initial_transform"), is_swapped)}
    for name, role in zip(ROLES, order, strict=True):
        if mask := masks[role]:
            inputs[f"{name}_mask"] = image_of(Volume(mask.array.astype(np.uint8), mask.grid))
        if guidance := report[role].get("guidance"):
            inputs[f"{name}_guidance"] = np.array(guidance)[:, : report[role]["dimension"]]
    # A series' tags, such as its padding value, had their say in the first run.
    sources = [
        scans[role].series.source if scans[role].series and report[role].get("series") else image
        for role, image in zip(order, images, strict=True)
    ]
    return partial(register, *sources, **inputs)


def _start(path: str | None, is_swapped: bool) -> sitk.Transform | None:
    if not path:
        return None
    try:
        start = read_itk_transform(path, "initial transform")
    except InputError as error:
        raise _Unrepeatable("The initial transform is no longer where it was.") from error
    if not is_swapped:
        return start
    if not start.IsLinear():
        raise _Unrepeatable("It started from a deformation, whose inverse would give both directions the same errors.")
    size, undone = start.GetDimension(), np.linalg.inv(linear_matrix(start))
    return sitk.AffineTransform(undone[:size, :size].ravel().tolist(), undone[:size, 3].tolist())


def _dense(fixed: sitk.Image, moving: sitk.Image, model: Mapping[str, str], **settings: Any) -> Result:
    extras.require("dense", "The dense network")
    from gaussiandir.dense.network.model_file import read_model
    from gaussiandir.dense.register import register_dense

    if read_model(model["architecture"])[1]["checksum"] != model["checksum"]:
        raise _Unrepeatable("Its model is not the shipped one.")
    return register_dense(fixed, moving, model=model["architecture"], **settings)


def supplied(result: Result, swapped: Result, points: np.ndarray, notes: list[str]) -> Repeats:
    """`points` lie in the fixed anatomy."""
    notes += _checked_direction(result.report, swapped.report)
    if result.report.get("method") != swapped.report.get("method"):
        return Repeats(
            reason="The swapped registration comes from another method, so it is no evidence about this one."
        )
    grid, back = described_grid(result.report["fixed"]), DefinedMapping(swapped)
    misses = Comparison(DefinedMapping(result), (), back).round_trip(points[:: len(points) // 5000 + 1])
    misses = misses[np.isfinite(misses)]
    limit = _NUMERICAL_IF_LINEAR if is_linear(result.report) else _NUMERICAL
    is_exact = len(misses) and np.median(misses) < limit * grid.spacing[grid.free_axes].min()
    if is_exact or bool(result.report.get("inverted")) != bool(swapped.report.get("inverted")):
        return Repeats(reason="The swapped transform is a computed inverse, not a registration in that direction.")
    if result.report.get("preset") != swapped.report.get("preset"):
        notes.append("The swapped registration used another preset.")
    notes += swapped_failure(swapped.report)
    return Repeats(moving_to_fixed=back)


def _checked_direction(own: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """What is left in doubt. The phases of one scan share a grid, so that alone does not tell."""
    paths, others = ([report[role].get("path") for role in ROLES] for report in (own, other))
    is_same_way = paths == others and all(paths) and paths[0] != paths[1]
    sides = [(own[role], other[opposite]) for role, opposite in zip(ROLES, ROLES[::-1], strict=True)]
    is_other_series = any(a["series"] != b["series"] for a, b in sides if a.get("series") and b.get("series"))
    if is_same_way or is_other_series or not all(described_grid(a).matches(described_grid(b)) for a, b in sides):
        raise InputError(
            "The swapped registration does not join the same two images the other way round. "
            "Give one whose fixed image is this result's moving image."
        )
    files = [(a.get("path"), b.get("path")) for a, b in sides if not (a.get("series") and b.get("series"))]
    is_in_doubt = other.get("method") != REG_METHOD and any(a and b and a != b for a, b in files)
    return [
        "The swapped registration was made from other files. Check that they are the same two images."
    ] * is_in_doubt
