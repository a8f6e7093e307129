"""Several registrations in a row as one, so that an image is interpolated once."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.cluster.budget import check_fits
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform, jacobian_determinants, jacobian_summary
from gaussiandir.geometry.unfold import folded_cells, unfolded
from gaussiandir.io.foreign.reader import distinct, read_stated
from gaussiandir.io.foreign.sampling import as_transform, probes
from gaussiandir.io.foreign.steps import Chain, Field, Linear, Step
from gaussiandir.io.images.image_files import ImageSource
from gaussiandir.io.result_members import COMPOSED_METHOD, PICTURES_KIND
from gaussiandir.results.dicom.series import recorded_file, recorded_source, same_place, series_behind
from gaussiandir.results.foreign import (
    ForeignMapping,
    describe_motion,
    described_scan,
    folding_caution,
    mapped_file,
)
from gaussiandir.results.foreign_pictures import mark_pictures
from gaussiandir.results.input_paths import path_of
from gaussiandir.results.loading import (
    ResultSource,
    files_behind,
    is_foreign_file,
    is_registration_file,
    load,
    medium_of,
)
from gaussiandir.results.mapping import Mapping
from gaussiandir.results.medium import LazyVolume, Medium, Warping
from gaussiandir.results.report import Report, ScanRecord, signature_of, versions, worst_status
from gaussiandir.results.result import Result, warn_if_failed, warn_of
from gaussiandir.results.warp import warped_content

_LEAST_JACOBIAN = 0.001
_AS_THEY_ARE = "They would as they are. Leave `invert` out."
_OF_ONE_REGISTRATION = "mask", "masked", "guidance"


@dataclass(frozen=True, eq=False)
class _Mapped(Step):
    """Any mapping, wherever it keeps its field."""

    mapping: Mapping

    @property
    def domain(self) -> Grid:
        return self.mapping.start.grid

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.mapping.map_points(points)


@dataclass(frozen=True)
class _Link:
    number: int
    result: Result
    is_inverted: bool
    files: Sequence[Path] = ()

    @property
    def scans(self) -> tuple[ScanRecord, ScanRecord]:
        """Where its points come from, and where they go."""
        fixed, moving = self.result.facts.scans
        return (moving, fixed) if self.is_inverted else (fixed, moving)

    @property
    def frames(self) -> list[str]:
        """Of reference, for the same two scans. Only a REG file records them."""
        return [getattr(self.result.mapping, "frames", {}).get(scan.role, "") for scan in self.scans]

    @property
    def folds(self) -> bool:
        facts = self.result.facts
        return bool(facts.registration.get("folds") or facts.jacobian.get("folded_percent"))

    @property
    def is_one_to_one(self) -> bool:
        """Another program's transform may fold where that was not measured."""
        return not self.folds and (self.result.facts.method.is_ours or self.result.mapping.transform.is_linear)

    def step(self) -> Step:
        facts = self.result.facts
        if facts.registration.get("undefined_percent"):
            raise InputError(
                f"Link {self.number} is undefined in places, which a result cannot say. Use the REG file by itself."
            )
        if self.is_inverted and self.folds and not self.result.mapping.transform.is_linear:
            raise InputError(f"Link {self.number} folds, so it has no inverse. Register its scans the other way.")
        mapping = self.result.mapping_from("moving" if self.is_inverted else "fixed")
        if isinstance(mapping, ForeignMapping):
            return mapping.chain
        if not isinstance(own := mapping.transform, Transform) or (own.backward and not own.is_linear):
            return _Mapped(mapping)
        if own.is_linear:
            return Linear(np.linalg.inv(own.affine) if own.backward else own.affine)
        return Chain.of([Field(own.field), Linear(own.affine)])


def compose(
    *links: ResultSource,
    invert: int | Collection[int] = (),
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
    same_space: bool = False,
) -> Result:
    """One result from the first link's fixed image to the last one's moving image.

    Each link is a `Result` or anything that `load` opens, and its moving image is the next one's fixed image.
    `invert` has the numbers, from 1, of links that run the other way. `same_space` vouches that links whose scans
    differ meet all the same. `fixed` and `moving` are the two outer scans, where the links do not record them.
    """
    opened = _opened(links, [invert] if isinstance(invert, int) else invert, fixed, moving)
    notes = _checked_joints(opened, same_space)
    chain = Chain.of([link.step() for link in opened])
    ends = _end(opened[0].scans[0], fixed, "fixed"), _end(opened[-1].scans[1], moving, "moving")
    report = Report.of(COMPOSED_METHOD, *ends, versions=versions("numpy", "numba"))
    if units := {link.result.facts.unit for link in opened if link.result.facts.kind}:
        report.kind, report.unit = PICTURES_KIND, units.pop()
    mark_pictures(report, fixed, moving)
    medium, (start, end) = medium_of(report), report.scans
    for scan, given in ((start, fixed), (end, moving)):
        if given is not None:
            scan.signature = signature_of(medium.read_registered(given, scan))
    grid = start.grid if start.grid_from else _inner_grid(opened, chain) or start.grid
    if is_large := any(link.result.mapping.folder for link in opened):
        check_fits("The composed field", grid, 36, "Warp with each link in turn.")
    if chain.bends and not (same_space or chain.reaches(probes(grid)).any()):
        raise InputError(
            "The links do not meet: no part of the fixed scan lands where a later link is defined. Check their order, "
            "and whether one belongs in `invert`."
        )
    transform = as_transform(chain, grid, fades=True)
    if len(chain.bends) > 1 and all(link.is_one_to_one for link in opened):
        transform = _without_sampled_folds(transform)
    mapping = Mapping(transform, start, end)
    measured = medium.measuring_grid(mapping) if start.grid_from else grid
    report.jacobian = jacobian_summary(jacobian_determinants(transform, measured))
    folded = report.jacobian["folded_percent"]
    cautions = [folding_caution("The composed transform", folded)] * bool(folded)
    report.status = worst_status([*(link.result.status for link in opened), "doubtful" if cautions else "ok"])
    inherited = [f"Link {link.number}: {warning}" for link in opened for warning in link.result.warnings]
    report.warnings = inherited + cautions + notes
    report.links = [_described(link) for link in opened]
    describe_motion(report, transform)
    warped = _warped(medium, mapping, moving) if start.grid_from and not is_large else None
    result = Result(mapping, report.entries, warped=warped, medium=medium)
    result.sources = [file for link in opened for file in link.files]
    warn_of(report.warnings)
    return result


def _without_sampled_folds(transform: Transform) -> Transform:
    """Links that do not fold cannot fold together, but a lattice can where it fails to follow their sliding."""
    field = transform.field
    if not folded_cells(field.array, _LEAST_JACOBIAN).any():
        return transform
    mended = unfolded(field, _LEAST_JACOBIAN)
    first = np.rint(mended.grid.world_to_index(field.grid.origin)).astype(int)
    inner = mended.array[tuple(map(slice, first, first + field.grid.shape))]
    # A field that is too tangled gets smoothed all over, and would no longer be the chain.
    return Transform(transform.affine, mended) if np.abs(inner - field.array).max() < 1 else transform


def _opened(
    sources: Sequence[ResultSource], invert: Collection[int], fixed: ImageSource | None, moving: ImageSource | None
) -> list[_Link]:
    if unfit := [each for each in sources if not isinstance(each, Result | str | os.PathLike)]:
        raise InputError(f"Each link must be a result or a path, not a {type(unfit[0]).__name__}.")
    if wrong := [number for number in invert if number not in range(1, len(sources) + 1)]:
        raise InputError(f"`invert` counts the links from 1 to {len(sources)}, so it cannot be {wrong[0]!r}.")
    paths = [None if isinstance(each, Result) else Path(each).absolute() for each in sources]
    stated = [
        read_stated(path, "transform", follows=number > 1 and number not in invert)
        if path and is_foreign_file(path)
        else None
        for number, path in enumerate(paths, 1)
    ]
    if not sources or (len(sources) == 1 and not (invert or stated[0])):
        raise InputError("There is nothing to chain. Give two links or more, or one to `invert`.")
    places, links = distinct(sources, stated, [number - 1 for number in invert]), dict[int, _Link]()
    # A REG file comes last, as the DICOM series of its neighbours tell which way it runs.
    for order, place in sorted(enumerate(places), key=lambda each: _is_reg(paths[each[1]])):
        source, path, is_inverted = sources[place], paths[place], place + 1 in invert
        scans = [fixed if place == places[0] else None, moving if place == places[-1] else None]
        if isinstance(source, Result):
            warn_if_failed(result := source, f"Link {place + 1}")
        elif path and (own := stated[place]):
            mapping, report = mapped_file(own, path, *scans[:: -1 if is_inverted else 1])
            result = Result(mapping, report.entries, medium=medium_of(report))
        elif _is_reg(path):
            for side, beside in enumerate((order - 1, order + 1)):
                if beside in links and (scan := links[beside].scans[1 - side]).series and recorded_file(scan):
                    scans[side] = recorded_source(scan)
            result = _opened_reg(source, scans[:: -1 if is_inverted else 1], place + 1)
        else:
            result = load(source)
        links[order] = _Link(place + 1, result, is_inverted, files_behind(result, path) if path else result.sources)
    if len({link.scans[0].grid.dimension for link in links.values()}) > 1:
        raise InputError("Some of these links join 2D images, and some volumes. Give links of one kind.")
    known = [link.result for link in links.values() if any(scan.scan_grid for scan in link.scans)]
    if len({result.medium.in_pixels for result in known}) > 1:
        raise InputError("Some of these links join pictures, in pixels, and some scans. Give links of one kind.")
    return [links[order] for order in sorted(links)]


def _is_reg(path: Path | None) -> bool:
    return path is not None and is_registration_file(path)


def _opened_reg(path: str | os.PathLike[str], scans: list[ImageSource | None], number: int) -> Result:
    try:
        return load(path, fixed=scans[0], moving=scans[1])
    except InputError as error:
        try:
            load(path, fixed=scans[1], moving=scans[0])
        except InputError:
            raise InputError(f"Link {number} cannot be used. {error}") from error
        raise InputError(f"Link {number} runs the other way. Change whether it is in `invert`.") from error


def _gap(first: _Link, second: _Link) -> str:
    """Why the scan that one link ends on is not the one that the next starts from. Empty if it is, or may be."""
    end, start = first.scans[1], second.scans[0]
    if len({first.frames[1], second.frames[0]} - {""}) > 1:
        return "are in different frames of reference"
    if not (end.scan_grid and start.scan_grid):
        return ""
    if not same_place(end.grid, start.grid):
        return "lie on different grids"
    if end.differs_from(start):
        return "have the same grid, but other voxels"
    is_other_series = end.series and start.series and end.series != start.series
    return "are different DICOM series" if is_other_series else ""


def _checked_joints(links: list[_Link], same_space: bool) -> list[str]:
    """What is left in doubt."""
    notes = []
    for first, second in pairwise(links):
        names = f"the {first.scans[1].role} scan of link {first.number}"
        names += f" and the {second.scans[0].role} scan of link {second.number}"
        if (gap := _gap(first, second)) and not same_space:
            raise InputError(f"The links do not meet: {names} {gap}. {_remedy(links)}")
        if gap:
            notes.append(f"The links were taken to meet, though {names} {gap}.")
        elif not ((first.scans[1].scan_grid and second.scans[0].scan_grid) or (first.frames[1] and second.frames[0])):
            notes.append(f"A file does not record its scans, so it could not be checked that {names} are one.")
    return notes


def _remedy(links: list[_Link]) -> str:
    def meet(tried: list[_Link]) -> bool:
        return not any(_gap(*pair) for pair in pairwise(tried))

    if meet(links[::-1]):
        return "They would in the opposite order. Give first the link whose fixed scan is to be the result's."
    for count in (1, 2):
        for turned in combinations(links, count):
            tried = [replace(link, is_inverted=link.is_inverted != (link in turned)) for link in links]
            if meet(tried):
                numbers = " and ".join(str(link.number) for link in tried if link.is_inverted)
                return f"They would with link {numbers} inverted. Give that to `invert`." if numbers else _AS_THEY_ARE
    return "Give links that share that scan. If the two scans are aligned already, say so with `same_space`."


def _end(scan: ScanRecord, given: ImageSource | None, role: str) -> dict[str, Any]:
    """The record of an outer scan."""
    entries = {key: value for key, value in scan.entries.items() if key not in _OF_ONE_REGISTRATION}
    if scan.guidance:  # They have no partners on the chain's other scan, but are still no evidence.
        entries["earlier_guidance"] = [*scan.earlier_guidance, *scan.guidance]
    if given is None:
        return entries
    if scan.scan_grid is None:
        entries = described_scan(given, role, None, scan.grid.dimension)
    series = series_behind(given, f"{role} image")
    return entries | {"path": path_of(given)} | ({"series": series.key} if series else {})


def _inner_grid(links: list[_Link], chain: Chain) -> Grid | None:
    """Without a fixed scan: the first scan that is known, if only linear links come before it."""
    matrix = np.eye(4)
    for link in links:
        if link.scans[0].grid_from:
            return link.scans[0].grid.moved(np.linalg.inv(matrix))
        if (own := Chain.of([link.step()]).matrix) is None:
            break
        matrix = own @ matrix
    return chain.domain


def _warped(medium: Medium, mapping: Mapping, given: ImageSource | None) -> LazyVolume | None:
    """The result does without a warped image if the scan is gone or has changed."""
    scan = mapping.end
    with suppress(InputError):
        if (source := given if given is not None else recorded_file(scan) and recorded_source(scan)) is not None:
            image = medium.read_registered(source, scan)
            if medium.in_pixels:
                return partial(medium.warp, mapping, image.array[0], Warping(content=scan.content))
            return partial(warped_content, image, mapping.grid, mapping.whole(), told=scan.content, must_overlap=False)
    return None


def _described(link: _Link) -> dict[str, Any]:
    facts = link.result.facts
    method = facts.entries.get("method")
    return {"method": method, "status": facts.status, "inverted": link.is_inverted, "checked": facts.method.is_ours}
