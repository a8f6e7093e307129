"""One scan, cut down to what it shows of the subject, with what kind of image it is."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaussiandir.gaussian.anatomy.lungs import find_lungs
from gaussiandir.gaussian.intensities import Scan, continued, merged, robust_range, without_gaps
from gaussiandir.gaussian.survey.field_of_view import (
    around_patient,
    blanks,
    find_cylinder,
    find_planes,
    padding_below,
    thinned,
    within_cuts,
)
from gaussiandir.gaussian.survey.tags import Tags
from gaussiandir.geometry.filters import blurred
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import mask_on

AIR_HU = -1000
_SOFT_TISSUE_HU = -300.0, 300.0
_ROUND_RIM = "a round rim"
# A cone beam's circle is narrower than a fan beam's.
_CONE_MM = 470.0
# Empty space is kept around the subject up to this share of its size.
_MARGIN = 0.08


@dataclass(frozen=True, eq=False)
class Survey:
    image: Volume  # float32; beyond the field of view its values go on smoothly
    field_of_view: Volume | None  # on the image's grid, or None for all of it
    mask: Volume | None  # the user's, on the same grid
    modality: str
    is_drawn: bool  # made of constant regions, as a mask or a computed phantom is
    limits: tuple[float, float]  # the values' robust range
    left_out: tuple[str, ...]
    tags: Tags
    source: Grid  # of the image as it was given
    given_modality: str  # before its values were brought to another scan's scale

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @property
    def is_cone_beam(self) -> bool:
        is_narrow = bool(np.sort(self.grid.extent)[1] < _CONE_MM)
        return self.given_modality == "ct" and _ROUND_RIM in self.left_out and is_narrow

    @property
    def usual_window(self) -> tuple[float, float]:
        low, high = self.limits
        if self.is_drawn:
            return low, float(self.thin.array.max())
        return _SOFT_TISSUE_HU if self.modality == "ct" and low < _SOFT_TISSUE_HU[0] else (low, high)

    @cached_property
    def scan(self) -> Scan:
        """The image, with the voxels that count."""
        masks = [each.array for each in (self.field_of_view, self.mask) if each]
        return Scan(self.image, Volume(np.logical_and.reduce(masks), self.grid) if masks else None)

    @cached_property
    def thin(self) -> Volume:
        return thinned(self.image)

    @cached_property
    def darkest(self) -> float:
        """The background's value, with its noise averaged out."""
        return robust_range(blurred(self.thin, 1.5 * self.thin.grid.spacing, 2).array)[0]

    @cached_property
    def subject(self) -> Volume:
        """On a coarse grid, where the scan shows anything but background."""
        small, (low, high) = self.thin, self.limits
        if self.modality == "ct" and low < -920:
            bright = small.array > -920
        else:  # noise reaches as far above the background as below it
            floor = low if self.is_drawn else max(self.darkest, low)
            bright = small.array > floor + max(0.06 * (high - low), min(floor - low, 0.15 * (high - low)))
        chosen = np.ones_like(bright) if self.scan.mask is None else thinned(self.scan.mask).array > 0
        # A mask on a few slices may fall between the coarse ones.
        options = chosen & bright, chosen, bright, np.ones_like(bright)
        return Volume(next(each for each in options if each.any()), small.grid)

    def moved(self, matrix: np.ndarray) -> "Survey":
        image, field_of_view, mask = (
            each and Volume(each.array, self.grid.moved(matrix)) for each in (self.image, self.field_of_view, self.mask)
        )
        assert image
        return replace(self, image=image, field_of_view=field_of_view, mask=mask)

    def rescaled(self, image: Volume, like: "Survey") -> "Survey":
        modality = "ct" if like.modality == "ct" else self.modality
        return replace(self, image=image, modality=modality, limits=robust_range(image.array))

    @cached_property
    def size(self) -> float:
        """The side of a cube, or for one slice a square, as large as the subject."""
        grid = self.subject.grid
        volume = max(np.count_nonzero(self.subject.array), 1) * grid.spacing[grid.free_axes].prod()
        return float(volume ** (1 / grid.free_axes.sum()))

    @cached_property
    def lungs(self) -> Volume | None:
        return find_lungs(self.image, self.field_of_view)


def _is_drawn(values: np.ndarray, some: np.ndarray) -> bool:
    """Whether neighbours have the very same value, even outside the two commonest: background and padding."""
    values = values.squeeze()
    found, counts = np.unique(some, return_counts=True)
    inside = ~np.isin(values[..., 1:], found[np.argsort(counts)[-2:]]) & np.isfinite(values[..., 1:])
    return bool(np.count_nonzero(inside & (values[..., 1:] == values[..., :-1])) >= 0.6 * np.count_nonzero(inside))


def _modality(values: np.ndarray, inner: np.ndarray, is_drawn: bool, tags: Tags) -> str:
    if tagged := {"MR": "mr", "PT": "pet", "NM": "pet"}.get(tags.modality):
        return tagged
    tissue = inner[inner > -250]
    has_water = np.count_nonzero(np.abs(tissue) < 250) > 0.4 * len(tissue)
    has_air = np.count_nonzero((values < -700) & (values > -1300)) > 0.002 * len(values)
    if has_water and (tags.modality == "CT" or (has_air and np.count_nonzero(values < -1300) < 0.01 * len(values))):
        return "ct"
    return "mask" if is_drawn else "other"


def _box(kept: Volume, subject: np.ndarray, image: Grid) -> tuple[slice, ...]:
    """The image's voxels around the subject, as far as the thinned mask `kept` goes."""
    steps, box = np.rint(kept.grid.spacing / image.spacing).astype(int), []
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        inside, shown = (np.flatnonzero(each.any(axis=others)) for each in (kept.array, kept.array & subject))
        if not len(shown):
            return (slice(None),) * 3
        margin = round(_MARGIN * np.ptp(shown)) + 3
        first, last = max(shown[0] - margin, inside[0]), min(shown[-1] + margin, inside[-1])
        end = image.shape[axis] if last == kept.array.shape[axis] - 1 else last * steps[axis] + 1
        is_thin = end - first * steps[axis] < min(8, image.shape[axis])
        box.append(slice(None) if is_thin else slice(int(first * steps[axis]), int(end)))
    return tuple(box)


def _cropped(image: Volume, box: tuple[slice, ...]) -> Volume:
    array = image.array[box]
    return Volume(array, image.grid.lattice([each.start or 0 for each in box], 1, array.shape))


def _padding(values: np.ndarray, tags: Tags) -> tuple[float, float] | None:
    if (level := padding_below(values)) is not None:
        return -np.inf, level
    if tags.padding and 0 < np.mean((values >= tags.padding[0]) & (values <= tags.padding[1])) < 0.99:
        return tags.padding
    return None


def survey(
    image: Volume, mask: Volume | None, tags: Tags, resolution: float, modality: str = "auto", whole: bool = False
) -> Survey:
    """Voxels are merged up to `resolution`. With `whole`, every voxel that is a number counts as measured."""
    small = thinned(image)
    values, measured = small.array, np.isfinite(small.array)
    padding = None if whole or not measured.any() else _padding(values[measured], tags)
    if padding:
        measured &= (values < padding[0]) | (values > padding[1])
    some = values[measured]
    some = some[:: len(some) // 100_000 | 1]
    low, high = robust_range(some)
    blank, is_drawn = blanks(values), _is_drawn(values, some)
    modality = _modality(some, values[measured & ~blank][::7], is_drawn, tags) if modality == "auto" else modality

    def surveyed(scan: Scan, left_out: list[str]) -> Survey:
        own = mask and Volume(mask_on(mask, scan.image.grid), scan.image.grid)
        limits = (low, high) if low < high else robust_range(scan.image.array)
        return Survey(
            scan.image, scan.mask, own, modality, is_drawn, limits, tuple(left_out), tags, image.grid, modality
        )

    if whole or low == high:
        return surveyed(merged(without_gaps(image), resolution), [])

    filled = measured & (values > (-900 if modality == "ct" and low < -900 else low + 0.015 * (high - low)))
    filled &= ~blank
    walls = [] if is_drawn else find_cylinder(small, filled, blank | ~measured, image.grid, modality == "ct")
    shown = measured & within_cuts(walls, image.grid, small.grid)
    subject, patient = ~blank if modality != "ct" else np.ones_like(filled), None
    if modality == "ct" and not is_drawn:
        subject = around_patient(small, shown)
        if np.count_nonzero(~subject & shown & (values > -700)) > 0.002 * np.count_nonzero(subject):
            patient = Volume(subject, small.grid)
    planes = [] if is_drawn else find_planes(Volume(filled & subject, small.grid), image.grid)
    shown &= within_cuts(planes, image.grid, small.grid)
    found = {"padding": padding, "space past a cut": planes, _ROUND_RIM: walls, "the couch": patient}
    left_out = [name for name, there in found.items() if there]
    box = _box(Volume(shown, small.grid), subject if mask is None else np.ones_like(shown), image.grid)
    part = _cropped(image, box)
    known = within_cuts(planes + walls, image.grid, part.grid) if planes or walls else None
    if padding:
        is_value = (part.array < padding[0]) | (part.array > padding[1])
        known = is_value if known is None else known & is_value
    scan = merged(without_gaps(part) if known is None or known.all() else continued(part, known), resolution)
    if patient:
        air = np.where(mask_on(patient, scan.image.grid), scan.image.array, np.float32(AIR_HU))
        scan = Scan(Volume(air, scan.image.grid), scan.mask)
    return surveyed(scan, left_out)
