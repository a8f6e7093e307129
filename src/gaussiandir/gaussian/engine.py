"""Registration with Gaussian control points, from two volumes to one fold-free transform."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.gaussian.agreement import improves_on
from gaussiandir.gaussian.anatomy.heart import Heart
from gaussiandir.gaussian.anatomy.parts import Anatomy, Pair, Part
from gaussiandir.gaussian.anatomy.sliding import LungsAlone, SlidingLungs
from gaussiandir.gaussian.anatomy.specimen import Specimen, shows_specimens
from gaussiandir.gaussian.backends.interface import Backend
from gaussiandir.gaussian.discrete_search import searched_motion
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.guidance import GuidedMotion, PointPairs
from gaussiandir.gaussian.linear.refinement import polished
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.gaussian.plan import Plan, levels, with_effort
from gaussiandir.gaussian.preparation import Prepared
from gaussiandir.gaussian.pyramid import Start, fit_field
from gaussiandir.gaussian.subvoxel import coarse_axes, without_jitter
from gaussiandir.gaussian.unmatched import unexplained, without_patches
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import points_within, resampled, values_at
from gaussiandir.geometry.transform import Transform, apply
from gaussiandir.geometry.unfold import covering_lattice, unfolded
from gaussiandir.progress import Progress

_SETTLING_ROUNDS = 3


def _anatomy_of(pair: Pair, plan: Plan, *, is_refining: bool) -> Anatomy:
    """A mask takes the place of a region. The heart is found by its motion, and a refinement has none left to find."""
    is_masked = pair.fixed.mask is not None
    if plan.sliding == "lungs":
        return SlidingLungs()
    if plan.region == "lungs" and not is_masked:
        return LungsAlone()
    if plan.region == "heart" and not is_masked and not is_refining:
        return Heart()
    return Specimen() if shows_specimens(pair, plan) else Anatomy()


@dataclass(frozen=True)
class Context:
    """What a fit runs on, and what it is told beside the images."""

    backend: Backend
    progress: Progress = field(default_factory=Progress)
    pairs: PointPairs | None = None
    # By part; fitted with the same plan and no linear stage.
    previous_phase: Mapping[str, GaussianField] = field(default_factory=dict)


@dataclass(frozen=True)
class Fit:
    fixed_to_moving: Transform
    parts: list[Part]
    fields: list[GaussianField]  # one for each part, in the frame of its fixed image; none if the transform is linear
    anatomy: Anatomy
    uncut: Part | None = None  # the one part as it was, if tissue that only one scan shows was then left out

    @property
    def unmatched(self) -> float:
        """The share of the region that was left out so."""
        kept, whole = (np.count_nonzero(part.region.array) for part in (self.parts[0], self.uncut or self.parts[0]))
        return float(1 - kept / whole)


def _claim_on(claim: Volume, nodes: Grid) -> np.ndarray:
    """The claim at each node, held past the image's edge so that a lung that is cut off does not end there."""
    margins = np.where(nodes.free_axes, np.ceil(2 * nodes.spacing / claim.grid.spacing), 0).astype(int)
    padded = np.pad(claim.array, margins[:, None].repeat(2, axis=1), mode="edge")
    return resampled(Volume(padded, claim.grid.lattice(-margins, 1, padded.shape)), nodes).array


def _joined(parts: list[Part], fields: list[GaussianField], first: np.ndarray, nodes: Grid) -> Volume:
    """All parts' fields as one, in node units. `first` is the first node's place in the frame."""
    motion, unclaimed = np.zeros((*nodes.shape, 3), np.float32), np.ones(nodes.shape, np.float32)
    for part, own in zip(parts, fields, strict=True):
        share = unclaimed if part is parts[-1] or part.claim is None else unclaimed * _claim_on(part.claim, nodes)
        own_motion = own.on_lattice(first, nodes.spacing, share > 0)
        for axis, spacing in enumerate(nodes.spacing.astype(np.float32)):  # numpy is slow along an axis of three.
            motion[..., axis] += share / spacing * own_motion[..., axis]
        unclaimed = unclaimed - share
    return Volume(motion, nodes)


def _owners(parts: list[Part], points: np.ndarray) -> np.ndarray:
    """The number of the part that moves each point of the frame most."""
    claims = [
        values_at(p.claim.array.astype(np.float32), points / p.claim.grid.spacing, 0) for p in parts[:-1] if p.claim
    ]
    return np.argmax([*claims, np.full(len(points), 0.5)], axis=0)


def _start_of_field(part: Part, affine: np.ndarray, headers: np.ndarray) -> np.ndarray:
    """In a patient who lay still, a slight rigid motion is only the organs' mean, and would bias the smoothness."""
    points = part.probes(1000)
    is_slight = PointPairs(points, apply(headers, points)).distance(affine) < 0.3 * part.plan.spacing
    return headers if part.plan.prealign == "rigid" and is_slight else affine


def _searched_start(pair: Pair, part: Part, affine: np.ndarray, backend: Backend) -> Start:
    gaussians, spacing = searched_motion(part.fixed.image, part.region, part.moving, affine, pair.fixed.size)
    if not len(gaussians):
        return Start()
    # Levels much coarser than its blocks would smooth away what the search has found.
    skipped = sum(level.spacing > 3 * spacing for level in levels(part.plan)[:-1])
    return Start(GaussianField(gaussians, 16, backend), skipped=skipped)


def _may_rest(pair: Pair, plan: Plan, affine: np.ndarray) -> bool:
    """Whether all the motion may be a small part of a voxel: between phases, or in a still chest on coarse voxels."""
    is_coarse = plan.sliding == "lungs" and coarse_axes(pair.fixed.grid, plan.resolution).any()
    return bool(pair.farthest or is_coarse) and np.allclose(affine, np.eye(4))


def _deformed(pair: Pair, plan: Plan, anatomy: Anatomy, parts: list[Part], affine: np.ndarray, context: Context) -> Fit:
    progress, pairs, grid, random = context.progress, context.pairs, pair.fixed.grid, np.random.default_rng(plan.seed)
    guidance = GuidedMotion.of(pairs, frame_to_world(grid), affine, grid.free_axes) if pairs else None
    fields: list[GaussianField] = []
    for number, part in enumerate(parts):
        ends = 0.85 * np.array([number, number + 1]) / len(parts)
        stage = progress.part(ends[0], ends[1], f"Fitting the {part.name}")
        if before := context.previous_phase.get(part.name):
            start = Start(previous_phase=before)
        elif part.plan.discrete_search == "on" and not fields and not plan.lattice:
            start = _searched_start(pair, part, affine, context.backend)
        else:
            start = Start(anatomy.start(fields, parts))
        own = guidance and guidance.only(_owners(parts, guidance.points) == number)
        fields.append(fit_field(part, affine, context.backend, random, stage, replace(start, guidance=own)))
    progress.part(0.85, 0.95, "Making the field")
    nodes = covering_lattice(pair.fixed.source if pairs else grid, plan.field_spacing)
    first = apply(np.linalg.inv(frame_to_world(grid)), nodes.origin)
    motion = _joined(parts, fields, first, nodes)
    if pairs and guidance:
        motion = guidance.obeyed(motion, first, plan.spacing)
        motion = guidance.confined(motion, first, plan.spacing) if pairs.local else motion
    elif _may_rest(pair, plan, affine):
        motion = without_jitter(motion, pair.fixed.image, pair.moving.image, parts[0].probes(20_000), plan.spacing)
    progress.part(0.95, 1, "Removing folds")
    return Fit(Transform(affine, unfolded(motion, plan.min_jacobian)), parts, fields, anatomy)


def _settled(pair: Pair, rough: Part, backend: Backend, progress: Progress) -> np.ndarray:
    """The affine map that leaves a rough field no linear part. It hardly depends on where the search ended."""
    affine, random, points = (
        pair.affine,
        np.random.default_rng(rough.plan.seed),
        points_within(pair.fixed.subject, 3000),
    )
    to_world = frame_to_world(rough.fixed.image.grid)
    in_frame = apply(np.linalg.inv(to_world), points)
    for _ in range(_SETTLING_ROUNDS):
        motion = fit_field(rough, affine, backend, random, progress, Start()).at(in_frame)
        shown = pair.moving.grid.contains(apply(affine @ to_world, in_frame + motion))
        if np.count_nonzero(shown) < 100:
            break
        middle, linear = in_frame[shown].mean(axis=0), np.eye(4)
        terms = np.column_stack([in_frame[shown] - middle, np.ones(np.count_nonzero(shown))])
        linear[:3] += np.linalg.lstsq(terms, motion[shown], rcond=1e-4)[0].T
        linear[:3, 3] -= (linear[:3, :3] - np.eye(3)) @ middle
        affine = affine @ to_world @ linear @ np.linalg.inv(to_world)
    return affine


def fit(prepared: Prepared, context: Context) -> Fit:
    pair, plan, progress, pairs = prepared.pair, with_effort(prepared.plan), context.progress, context.pairs
    anatomy = _anatomy_of(pair, plan, is_refining=bool(pairs and pairs.local))
    parts = anatomy.parts(pair, plan)
    if not all(part.region.array.any() for part in parts):
        raise InputError(
            "Nothing of the fixed image is left to compare. Draw a thicker mask on voxels that have values, or bring "
            "intensity_min and intensity_max closer to the image's range."
        )
    if plan.prealign == "affine" and not pairs and (rough := anatomy.rough_plan(pair, plan)):
        affine = _settled(pair, anatomy.parts(pair, rough)[0], context.backend, progress.part(0, 0))
    else:
        affine = pair.affine if plan.prealign == "none" else polished(parts[-1], pair.affine)
    if plan.transform != "deformable":
        return Fit(Transform.linear(affine, pair.fixed.source), parts, [], anatomy)

    has_organ = plan.sliding != "none" or plan.region != "all"
    may_refit = not has_organ and prepared.shows_changes and not pairs
    start = _start_of_field(parts[-1], affine, prepared.alignment.headers) if has_organ else affine
    found = _deformed(
        pair, plan, anatomy, parts, start, replace(context, progress=progress.part(0, 0.7 if may_refit else 1))
    )
    if may_refit and (patches := unexplained(parts[0], found.fixed_to_moving)):
        part = without_patches(parts[0], patches, affine)
        again = replace(context, progress=progress.part(0.7, 1))
        found = replace(_deformed(pair, plan, anatomy, [part], start, again), uncut=parts[0])
    if plan.subjects == "same" and plan.prealign == "rigid" and not pairs:
        linear = Transform.linear(affine, pair.fixed.source)
        # A first look at the rough pose spares most pairs the work of a sharper one.
        if not any(improves_on(part, found.fixed_to_moving, linear, 4) for part in found.parts):
            sharper = replace(found.parts[-1], plan=replace(found.parts[-1].plan, transform="rigid"))
            linear = replace(linear, affine=polished(sharper, affine))
            if not any(improves_on(part, found.fixed_to_moving, linear) for part in found.parts):
                return replace(found, fixed_to_moving=linear, fields=[])
    return found
