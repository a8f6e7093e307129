"""Registration with Gaussian control points, from two volumes to one fold-free transform."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.gaussian.backends.interface import Backend
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.guidance import Guidance, PointPairs
from gaussiandir.gaussian.heart import heart_and_body
from gaussiandir.gaussian.intensities import Scan, prepared
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.parts import Part, whole_image, windowed_pair, within_mask
from gaussiandir.gaussian.plan import with_effort
from gaussiandir.gaussian.prealign import prealign
from gaussiandir.gaussian.pyramid import fit_field
from gaussiandir.gaussian.sliding import lungs_and_body, lungs_of, pushed_by
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import resampled, values_at
from gaussiandir.geometry.transform import Transform, apply
from gaussiandir.geometry.unfold import covering_lattice, unfolded
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings


@dataclass(frozen=True)
class Fit:
    fixed_to_moving: Transform
    parts: list[Part]
    fields: list[GaussianField]


@dataclass(frozen=True)
class Neighbour:
    """What a fit takes from the other phases of a sequence."""

    fields: Mapping[str, GaussianField]  # of the phase before, by part; fitted with these settings and no linear stage
    farthest: Volume  # the phase least like the fixed one, which shows best where the heart is


def _parts(fixed: Scan, moving: Scan, settings: Settings, find_region: bool, neighbour: Neighbour | None) -> list[Part]:
    if settings.sliding == "lungs":
        return lungs_and_body(fixed, moving, settings)
    if settings.region == "lungs" and find_region:
        lungs = within_mask(lungs_of(fixed, "fixed"), fixed)
        return [Part("lungs", *windowed_pair(fixed, moving, settings), lungs, settings)]
    if settings.region == "heart" and find_region:
        assert settings.resolution
        farthest = prepared(neighbour.farthest, None, settings.resolution) if neighbour else None
        return heart_and_body(fixed, moving, settings, farthest)
    return whole_image(fixed, moving, settings)


def _claim_on(claim: Volume, nodes: Grid) -> np.ndarray:
    """The claim at each node, held past the image's edge so that a lung that is cut off does not end there."""
    margins = np.where(nodes.free_axes, np.ceil(2 * nodes.spacing / claim.grid.spacing), 0).astype(int)
    padded = np.pad(claim.array, margins[:, None].repeat(2, axis=1), mode="edge")
    return resampled(Volume(padded, claim.grid.lattice(-margins, 1, padded.shape)), nodes).array


def _joined(parts: list[Part], fields: list[GaussianField], first: np.ndarray, nodes: Grid) -> Volume:
    """All parts' fields as one, in node units. `first` is the first node's place in the frame."""
    motion, unclaimed = np.zeros((*nodes.shape, 3), np.float32), np.ones(nodes.shape, np.float32)
    for part, field in zip(parts, fields, strict=True):
        share = unclaimed if part is parts[-1] or part.claim is None else unclaimed * _claim_on(part.claim, nodes)
        motion += share[..., None] * field.on_lattice(first, nodes.spacing, share > 0)
        unclaimed = unclaimed - share
    motion /= nodes.spacing.astype(np.float32)
    return Volume(motion, nodes)


def _owners(parts: list[Part], points: np.ndarray) -> np.ndarray:
    """The number of the part that moves each point of the frame most."""
    claims = [
        values_at(p.claim.array.astype(np.float32), points / p.claim.grid.spacing, 0) for p in parts[:-1] if p.claim
    ]
    return np.argmax([*claims, np.full(len(points), 0.5)], axis=0)


def fit(
    fixed: Volume,
    moving: Volume,
    fixed_mask: Volume | None,
    moving_mask: Volume | None,
    settings: Settings,
    backend: Backend,
    progress: Progress,
    pairs: PointPairs | None = None,
    neighbour: Neighbour | None = None,
) -> Fit:
    """`settings` must be resolved. Masks are boolean, on any grid."""
    settings = with_effort(settings)
    assert settings.resolution and settings.field_spacing and settings.spacing
    random, to_world = np.random.default_rng(settings.seed), frame_to_world(fixed.grid)
    progress.part(0, 0.1, "Preparing the images")
    scans = prepared(fixed, fixed_mask, settings.resolution), prepared(moving, moving_mask, settings.resolution)
    # The heart is found by its motion, and a refinement has none left to find.
    find_region = fixed_mask is None and not (pairs and pairs.local and settings.region == "heart")
    parts = _parts(*scans, settings, find_region, neighbour)
    if not all(part.region.array.any() for part in parts):
        raise InputError(
            "Nothing of the fixed image is left to compare. Draw a thicker mask on voxels that have values, or bring "
            "intensity_min and intensity_max closer to the image's range."
        )
    del scans
    affine = prealign(parts[-1], random, progress.part(0.1, 0.15, "Aligning"), pairs)
    guidance = Guidance.of(pairs, to_world, affine, fixed.grid.free_axes) if pairs else None
    fields: list[GaussianField] = []
    for number, part in enumerate(parts):
        stage = progress.part(
            0.15 + 0.7 * number / len(parts), 0.15 + 0.7 * (number + 1) / len(parts), f"Fitting the {part.name}"
        )
        start, before = None, neighbour.fields.get(part.name) if neighbour else None
        if fields and parts[0].claim and settings.sliding != "none" and not before:
            start = pushed_by(fields[0], parts[0].claim)
        own = guidance and guidance.only(_owners(parts, guidance.points) == number)
        images = part.fixed.image, part.region, part.moving
        fields.append(fit_field(*images, affine, part.settings, backend, random, stage, start, own, before))
    progress.part(0.85, 0.95, "Making the field")
    nodes = covering_lattice(fixed.grid, settings.field_spacing)
    first = apply(np.linalg.inv(to_world), nodes.origin)
    field = _joined(parts, fields, first, nodes)
    if pairs and guidance:
        field = guidance.obeyed(field, first, settings.spacing)
        field = guidance.confined(field, first, settings.spacing) if pairs.local else field
    progress.part(0.95, 1, "Removing folds")
    return Fit(Transform(affine, unfolded(field, settings.min_jacobian)), parts, fields)
