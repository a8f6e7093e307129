"""A registration of a result's images the other way round, run or supplied by the user, where it is evidence."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from gaussiandir import extras
from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import ImageSource
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.result_members import PICTURES_KIND
from gaussiandir.io.settings_file import used_settings, with_roles_swapped
from gaussiandir.io.transforms import linear_matrix, read_itk_transform
from gaussiandir.progress import Progress
from gaussiandir.quality.region import PointValues, round_trip
from gaussiandir.quality.scans import FoundScan, Subject
from gaussiandir.results.report import ROLES, Report
from gaussiandir.results.result import Result

_SWAPPED_FAILURE = "The swapped registration failed its own checks, so an inconsistency may be its fault."
_OTHER_INPUTS = "The inputs are not those that were registered, or the release that did it did not record masks."
SUPPLY = "Give a registration in the other direction with `swapped`."
_SAME_SIMILARITY = 1e-3
# Of a voxel: no second registration comes this close at half of the points. Two matrices agree far better than fields.
_NUMERICAL, _NUMERICAL_IF_LINEAR = 0.01, 3e-4


@dataclass
class Swapped:
    """`reason` says why there is no swapped registration. It is for the page, so it names no file."""

    moving_to_fixed: PointValues | None = None
    reason: str = ""


def why_not_repeated(entries: Mapping[str, Any]) -> str | None:
    report = Report(entries)
    if not report.method.is_ours:
        return "A registration that was read from a file cannot be run again."
    if report.is_large or report.preview:
        return "A large registration is not run again for a report."
    if report.method.function is None:
        return "This method cannot be run again from what its result records."
    if report.refined:
        return "A refinement builds on an earlier result, so it cannot be run again from the images alone."
    if report.scan("fixed").guiding_structures:
        return "Structures guided it, so it cannot be run again from the images alone."
    if report.focus:
        return "It was confined to a region, so it cannot be run again from the images alone."
    if report.started_from:
        return "A phase of a sequence builds on its neighbour, so it cannot be run again from two images alone."
    if report.initial_transform is True:
        return "It started from a transform that was not kept as a file."
    return None


def repeated(subject: Subject, *, threads: int | None, progress: Progress, notes: list[str]) -> Swapped:
    report = subject.result.facts
    if reason := why_not_repeated(report.entries):
        return Swapped(reason=f"{reason} {SUPPLY}")
    for role, record in zip(ROLES, report.scans, strict=True):
        if subject.scans[role] is None:
            return Swapped(reason=f"The {role} image is missing. Give it with `{role}`.")
        if (record.mask or record.masked) and subject.masks[role] is None:
            return Swapped(reason=f"The {role} mask is missing. Give it with `{role}_mask`.")
    # An inverted result is repeated by registering as its source was, and inverting that too.
    roles = ROLES[::-1] if report.inverted else ROLES

    def run(part: Progress, order: tuple[str, ...], **changes: int) -> Result:
        settings = used_settings(report.entries) | changes | ({"threads": threads} if threads else {})
        settings = settings if order == ROLES else with_roles_swapped(settings)
        register = _REGISTER[report.method.function]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RegistrationWarning)
            return register(subject, order, progress=lambda fraction, _: part.reach(fraction), **settings)

    # A scan's signature vouches for it, but nothing does for a mask or an initial transform.
    is_vouched_for = all(scan.signature for scan in report.scans)
    is_vouched_for &= not (any(subject.masks.values()) or report.initial_transform)
    try:
        if report.method.function == "register" and not is_vouched_for:
            again = run(progress.part(0, 0.3, "Checking the inputs"), roles, steps=1, coarse_steps=1)
            if not _started_alike(report, again.facts):
                notes.append(
                    "The images, masks or initial transform are not those that were registered: their similarity "
                    "before registration differs from the recorded one. Give the right ones, or register again."
                )
                return Swapped(reason=_OTHER_INPUTS)
        back = run(progress.part(0.3, 1, "Registering the other way"), roles[::-1])
    except _Unrepeatable as error:
        return Swapped(reason=f"{error} {SUPPLY}")
    except InputError as error:
        warnings.warn(f"The images could not be registered again: {error}", stacklevel=3)
        return Swapped(reason=f"The images could not be registered again as they were. {SUPPLY}")
    notes += [_SWAPPED_FAILURE] * (back.status == "failed")
    return Swapped(back.mapping_from("moving" if report.inverted else "fixed").map_points)


class _Unrepeatable(Exception):
    """The message is fit for the page."""


def _started_alike(first: Report, second: Report) -> bool:
    """The similarity before registration follows from the inputs, and not from the fit."""

    def before(report: Report) -> list[float]:
        parts = report.similarity.get("parts", {})
        return [score for part in parts.values() for score in part["before"].values()]

    scores = before(first), before(second)
    return len(scores[0]) == len(scores[1]) and np.allclose(*scores, rtol=0, atol=_SAME_SIMILARITY)


def _scans(subject: Subject, order: Sequence[str]) -> list[FoundScan]:
    return [scan for role in order if (scan := subject.scans[role])]


def _with_gaussians(subject: Subject, order: Sequence[str], **settings: Any) -> Result:
    """`order` has the report's role that is to be fixed, and the one that is to be moving."""
    report, sources = subject.result.facts, list[ImageSource]()
    is_swapped = (order[0] == "moving") != report.inverted
    inputs: dict[str, Any] = {"initial_transform": _start(report.initial_transform, is_swapped)}
    for name, record, scan in zip(ROLES, map(report.scan, order), _scans(subject, order), strict=True):
        if mask := subject.masks[record.role]:
            inputs[f"{name}_mask"] = image_of(Volume(mask.array.astype(np.uint8), mask.grid))
        if record.guidance:
            inputs[f"{name}_guidance"] = np.array(record.guidance)[:, : record.grid.dimension]
        # A series' tags, such as its padding value, had their say in the first run.
        own = scan.source if report.kind == PICTURES_KIND else image_of(scan.image)  # That is only drawn from it.
        sources.append(scan.series.source if scan.series and record.series else own)
    from gaussiandir.registration.register import register

    return register(sources[0], sources[1], **inputs, **settings)


def _start(path: Any, is_swapped: bool) -> sitk.Transform | None:
    if not path:
        return None
    try:
        start = read_itk_transform(path, "initial transform")
    except InputError as error:
        raise _Unrepeatable("The initial transform is no longer where it was.") from error
    if not is_swapped:
        return path
    if not start.IsLinear():
        raise _Unrepeatable("It started from a deformation, whose inverse would give both directions the same errors.")
    size, undone = start.GetDimension(), np.linalg.inv(linear_matrix(start))
    return sitk.AffineTransform(undone[:size, :size].ravel().tolist(), undone[:size, 3].tolist())


def _tile_by_tile(subject: Subject, order: Sequence[str], **settings: Any) -> Result:
    extras.require("large", "Registering large volumes")
    from gaussiandir.dense.register import chosen_refiner, register_dense
    from gaussiandir.dense.settings import DenseSettings

    model, images = subject.result.facts.model, [image_of(scan.image) for scan in _scans(subject, order)]
    if chosen_refiner(model["architecture"], DenseSettings()).model["checksum"] != model["checksum"]:
        raise _Unrepeatable("Its model is not the shipped one.")
    return register_dense(*images, model=model["architecture"], **settings)


def _photographs(subject: Subject, order: Sequence[str], **settings: Any) -> Result:
    from gaussiandir.retina.register import register_retina

    return register_retina(*(scan.source for scan in _scans(subject, order)), **settings)


_REGISTER: dict[str | None, Callable[..., Result]] = {
    "register": _with_gaussians,
    "register_dense": _tile_by_tile,
    "register_retina": _photographs,
}


def supplied(result: Result, swapped: Result, points: np.ndarray, notes: list[str]) -> Swapped:
    """`points` lie in the fixed anatomy."""
    own, other = result.facts, swapped.facts
    notes += _checked_direction(own, other)
    if own.method != other.method:
        return Swapped(
            reason="The swapped registration comes from another method, so it is no evidence about this one."
        )
    grid, back = result.mapping.start.grid, swapped.mapping.map_where_defined
    misses = round_trip(result.mapping.map_where_defined, back, points[:: len(points) // 5000 + 1])
    limit = _NUMERICAL_IF_LINEAR if own.is_linear else _NUMERICAL
    is_exact = len(misses) and np.median(misses) < limit * grid.spacing[grid.free_axes].min()
    if is_exact or own.inverted != other.inverted:
        return Swapped(reason="The swapped transform is a computed inverse, not a registration in that direction.")
    if own.preset != other.preset:
        notes.append("The swapped registration used another preset.")
    if other.status == "failed":
        return Swapped(reason="The swapped registration failed its own checks, so it is no evidence about this one.")
    return Swapped(moving_to_fixed=back)


def _checked_direction(own: Report, other: Report) -> list[str]:
    """What is left in doubt. The phases of one scan share a grid, so that alone does not tell."""
    paths, others = ([scan.path for scan in report.scans] for report in (own, other))
    is_same_way = paths == others and all(paths) and paths[0] != paths[1]
    sides = list(zip(own.scans, other.scans[::-1], strict=True))
    is_other_series = any(a.series != b.series for a, b in sides if a.series and b.series)
    is_other_scan = is_other_series or any(a.differs_from(b) for a, b in sides)
    if is_same_way or is_other_scan or not all(a.grid.matches(b.grid) for a, b in sides):
        raise InputError(
            "The swapped registration does not join the same two images the other way round. "
            "Give one whose fixed image is this result's moving image."
        )
    files = [(a.path, b.path) for a, b in sides if not (a.series and b.series)]
    is_in_doubt = other.method.is_ours and any(a and b and a != b for a, b in files)
    return [
        "The swapped registration was made from other files. Check that they are the same two images."
    ] * is_in_doubt
