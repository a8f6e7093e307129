"""Bringing a scan to another's intensity scale, where both have one contrast but not one gain."""

import numpy as np

from gaussiandir.gaussian.survey.survey import AIR_HU, Survey
from gaussiandir.geometry.filters import coarsened
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import points_within, resampled, values_at
from gaussiandir.geometry.transform import Transform, apply

_POINTS = 6000
# Gains closer to 1 than this are left alone.
_SLIGHT = 0.04
_SCATTER_MM = 11.0
_AIR_BELOW_HU = -500


def _values(survey: Survey, points: np.ndarray) -> np.ndarray:
    indices = survey.grid.world_to_index(points)
    values = values_at(survey.scan.image.array, indices, np.nan)
    if survey.field_of_view:
        nearest = np.clip(np.rint(indices).astype(int), 0, np.array(survey.grid.shape) - 1)
        values[~survey.field_of_view.array[*nearest.T]] = np.nan
    return values


def _background(survey: Survey, other: Survey) -> float:
    """Beside a scan on an unknown scale, a CT that shows no air has only its darkest value to match."""
    is_air = survey.modality == "ct" and (other.modality == "ct" or survey.limits[0] < _AIR_BELOW_HU)
    return AIR_HU if is_air else survey.darkest


def evened(survey: Survey, reference: Survey, to_reference: np.ndarray) -> Volume | None:
    """The image times the smooth gain that makes its tissue as bright as the reference's; None if it already is."""
    points, grid = points_within(survey.subject, _POINTS), survey.grid
    own_background, wanted_background = _background(survey, reference), _background(reference, survey)
    own = _values(survey, points) - own_background
    wanted = _values(reference, apply(to_reference, points)) - wanted_background
    both = np.isfinite(own + wanted)
    if both.sum() < 100:
        return None
    both &= (own > 0.3 * np.quantile(own[both], 0.9)) & (wanted > 0.3 * np.quantile(wanted[both], 0.9))
    both &= (own > 0) & (wanted > 0)
    if both.sum() < 100:
        return None
    sides = np.maximum(np.array(grid.shape) - 1, 1)
    terms = np.column_stack([np.ones(both.sum()), grid.world_to_index(points[both]) / sides - 0.5])
    ratios = np.log(wanted[both] / own[both])
    slopes = np.array([np.median(ratios), 0, 0, 0])
    for _ in range(8):  # what has moved or changed is far from the rest, and is given ever less weight
        misses = np.abs(ratios - terms @ slopes)
        weighted = terms.T / (1 + (misses / (1.5 * np.median(misses) + 1e-6)) ** 2)
        slopes = np.linalg.solve(weighted @ terms + 1e-3 * np.eye(4), weighted @ ratios)
    is_shifted = abs(own_background - wanted_background) > _SLIGHT * np.ptp(reference.limits)
    if np.quantile(np.abs(terms @ slopes), 0.95) < _SLIGHT and not is_shifted:
        return None
    array = survey.scan.image.array - np.float32(own_background)
    k, j, i = (
        np.exp(slope * (at / side - 0.5))
        for slope, at, side in zip(slopes[1:], np.indices(grid.shape, sparse=True), sides, strict=True)
    )
    array *= (np.exp(slopes[0]) * k * j).astype(np.float32)
    array *= i.astype(np.float32)
    array += np.float32(wanted_background)
    return Volume(array, grid)


def without_scatter(cone_beam: Survey, ct: Survey, to_ct: np.ndarray) -> Volume:
    """A cone-beam scan less its cupping: the smooth part of its difference from the CT, where both show soft tissue."""
    grid = cone_beam.grid
    wanted = resampled(ct.image, grid, Transform.linear(to_ct, grid), fill=AIR_HU).array
    image = cone_beam.image.array
    soft = (np.abs(wanted) < 150) & (cone_beam.field_of_view.array if cone_beam.field_of_view else True)
    for tolerance in (500, 250):  # gas and streaks stand out more once most of the cupping is gone
        alike = soft & (np.abs(wanted - image) < tolerance)
        sums, shares = (coarsened(Volume(each, grid), _SCATTER_MM) for each in ((wanted - image) * alike, alike))
        offsets = Volume(
            np.pad(sums.array / (shares.array + 0.01), 1, "edge"),
            sums.grid.lattice((-1, -1, -1), 1, np.add(sums.grid.shape, 2)),
        )
        image = image + resampled(offsets, grid).array * np.clip((image + 700) / 300, 0, 1)  # not in lung or air
    return Volume(image, grid)
