"""Fitting one field from coarse to fine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gaussiandir.compiled.trilinear import with_wide_rows
from gaussiandir.gaussian.anatomy.parts import Part
from gaussiandir.gaussian.backends.interface import Backend, Objective
from gaussiandir.gaussian.density import left_uncovered, nodes_near, seeded
from gaussiandir.gaussian.detail import Detail
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.guidance import Guidance
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.lattice_start import LatticeStart
from gaussiandir.gaussian.model import TRANSLATION, Gaussians, frame_to_world
from gaussiandir.gaussian.optimiser import optimise
from gaussiandir.gaussian.plan import Plan, levels
from gaussiandir.gaussian.sampling import BUNDLE, Samples
from gaussiandir.geometry import filters
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import values_at
from gaussiandir.geometry.transform import apply
from gaussiandir.progress import Progress

# Drawing a bundle costs as much as using it, so each is used about this often.
_REUSE = 8
_MOST_BUNDLES = 200_000


@dataclass(frozen=True)
class Start:
    """What a field begins as, and has to obey."""

    field: GaussianField | None = None
    # Fitted on the same levels to a similar moving image. Each level begins with what this one added there.
    neighbour: GaussianField | None = None
    skipped: int = 0  # coarsest levels that are left out
    guidance: Guidance | None = None


def objective_of(
    samples: Samples,
    moving: Scan,
    frame_to_moving_world: np.ndarray,
    blur: float,
    window: float,
    plan: Plan,
    coarsened: Callable[[Volume, float], Volume] = filters.coarsened,
) -> Objective:
    image = coarsened(moving.image, blur)
    mask = np.empty((0, 0, 0), np.float32) if moving.mask is None else coarsened(moving.mask, blur).array
    return Objective(
        bundles=samples.bundles,
        cells=samples.cells,
        moving=with_wide_rows(plan.measure.channels(image)),
        moving_mask=with_wide_rows(mask),
        frame_to_moving=(np.linalg.inv(image.grid.matrix) @ frame_to_moving_world).astype(np.float32),
        similarity=plan.measure.loss,
        variance=max(float(samples.bundles[::4, 3].var()), 1e-6),
        variance_floor=plan.variance_floor,
        # Under a strain s, the displacements within a window spread by about s × window / 2.
        smoothness=plan.smoothness * 10 / window,
        slip=plan.slip * window / 2,
        # Tissue moves through a single slice, so its area there need not stay.
        volume_stiffness=plan.volume_stiffness if image.grid.free_axes.all() else 0.0,
    )


def fit_field(
    part: Part, affine: np.ndarray, backend: Backend, random: np.random.Generator, progress: Progress, start: Start
) -> GaussianField:
    """The field u for which moving(affine(x + u(x))) best matches fixed(x) in the part's region."""
    fixed, region, plan, guidance, lattice = part.fixed.image, part.region, part.plan, start.guidance, None
    to_world = frame_to_world(fixed.grid)
    placed = cache(lambda measure: measure.placed(part.moving, part.fixed.image.grid, affine))
    if plan.lattice:
        lattice = LatticeStart.over(region, plan.lattice)
        fixed, region, start = lattice.stretched(fixed), lattice.stretched(region), Start(neighbour=start.neighbour)
        to_world, plan = to_world / [*lattice.stretch, 1], replace(plan, spacing=lattice.spacing)
        guidance = guidance and Guidance(guidance.points * lattice.stretch, guidance.motion * lattice.stretch)
    ladder, field, details = levels(plan)[start.skipped :], None, []
    ends = np.cumsum([0, *(level.steps for level in ladder)]) / sum(level.steps for level in ladder)
    for number, level in enumerate(ladder):
        stage = progress.part(ends[number], ends[number + 1], f"{progress.stage}, level {number + 1} of {len(ladder)}")
        own = plan if level is ladder[-1] else plan.on_coarse_levels
        moving = placed(own.measure)
        bundles = int(np.clip(level.steps * plan.batch_size / BUNDLE / _REUSE, 4096, _MOST_BUNDLES))
        image = backend.coarsened(fixed, level.blur)
        samples = own.measure.described(backend.draw_samples(image, region, level.window, bundles, random), image)
        objective = objective_of(samples, moving, affine @ to_world, level.blur, level.window, own, backend.coarsened)
        if part.bone:
            cells = part.bone.grid.world_to_index(apply(to_world, samples.cell_centres))
            # A wide cell spans joints, at which bones do move against each other.
            stiffness = np.float32(plan.bone_stiffness * (plan.window / level.window) ** 2)
            objective = objective._replace(bone_stiffness=stiffness * values_at(part.bone.array, cells, 0))
        centres = lattice.centres if lattice and level is ladder[-1] else nodes_near(samples, level.spacing)
        inherited = seeded(centres, level.spacing, plan, field or start.field)
        learning = Gaussians(inherited.rows.copy())
        if start.neighbour:
            learning.rows[:, TRANSLATION] += start.neighbour.details[number].at(learning.centres, level.spacing)
        resting = left_uncovered(field.gaussians, learning, level.spacing) if field else Gaussians(learning.rows[:0])
        gaussians = optimise(
            learning, resting, objective, samples, level, plan, fixed.grid.free_axes, backend, random, stage, guidance
        )
        # The first level's whole motion is its detail, as the next fit has no field to start from.
        details.append(Detail(inherited if field else Gaussians.of(centres, 1, 0), gaussians))
        field = GaussianField(gaussians, plan.neighbours, backend, details=tuple(details))
    assert field is not None
    return replace(field, stretch=tuple(lattice.stretch)) if lattice else field
