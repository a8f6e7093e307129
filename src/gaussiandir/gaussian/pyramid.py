"""Fitting one field from coarse to fine."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gaussiandir.compiled.trilinear import with_wide_rows
from gaussiandir.gaussian.backends.interface import SIMILARITIES, Backend, Objective
from gaussiandir.gaussian.density import left_uncovered, nodes_near, seeded
from gaussiandir.gaussian.detail import Detail
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.guidance import Guidance
from gaussiandir.gaussian.intensities import Scan
from gaussiandir.gaussian.lattice_start import LatticeStart
from gaussiandir.gaussian.model import TRANSLATION, Gaussians, frame_to_world
from gaussiandir.gaussian.optimiser import optimise
from gaussiandir.gaussian.plan import levels
from gaussiandir.gaussian.sampling import BUNDLE, Samples
from gaussiandir.gaussian.self_similarity import described, descriptors, laid_on
from gaussiandir.geometry import filters
from gaussiandir.geometry.grid import Volume
from gaussiandir.progress import Progress
from gaussiandir.settings import Settings

# Drawing a bundle costs as much as using it, so each is used about this often.
_REUSE = 8
_MOST_BUNDLES = 200_000


def objective_of(
    samples: Samples,
    moving: Scan,
    frame_to_moving_world: np.ndarray,
    blur: float,
    window: float,
    settings: Settings,
    coarsened: Callable[[Volume, float], Volume] = filters.coarsened,
) -> Objective:
    image = coarsened(moving.image, blur)
    mask = np.empty((0, 0, 0), np.float32) if moving.mask is None else coarsened(moving.mask, blur).array
    return Objective(
        bundles=samples.bundles,
        cells=samples.cells,
        moving=with_wide_rows(descriptors(image) if settings.similarity == "mind" else image.array[None]),
        moving_mask=with_wide_rows(mask),
        frame_to_moving=(np.linalg.inv(image.grid.matrix) @ frame_to_moving_world).astype(np.float32),
        similarity=SIMILARITIES[settings.similarity],
        variance=max(float(samples.bundles[::4, 3].var()), 1e-6),
        variance_floor=settings.variance_floor,
        # Under a strain s, the displacements within a window spread by about s × window / 2.
        smoothness=settings.smoothness * 10 / window,
        slip=settings.slip * window / 2,
    )


def fit_field(
    fixed: Volume,
    region: Volume,
    moving: Scan,
    affine: np.ndarray,
    settings: Settings,
    backend: Backend,
    random: np.random.Generator,
    progress: Progress,
    start: GaussianField | None = None,
    guidance: Guidance | None = None,
    neighbour: GaussianField | None = None,
) -> GaussianField:
    """The field u for which moving(affine(x + u(x))) best matches fixed(x) in the region. It begins as `start`.

    `neighbour` was fitted on the same levels to a similar moving image. Each level begins with what it added there.
    """
    to_moving, lattice = affine @ frame_to_world(fixed.grid), None
    if settings.similarity == "mind":
        moving = laid_on(moving, fixed.grid, affine)
    if settings.lattice:
        lattice = LatticeStart.over(region, settings.lattice)
        fixed, region, start = lattice.stretched(fixed), lattice.stretched(region), None
        to_moving, settings = to_moving / [*lattice.stretch, 1], replace(settings, spacing=lattice.spacing)
        guidance = guidance and Guidance(guidance.points * lattice.stretch, guidance.motion * lattice.stretch)
    plan, field, details = levels(settings), None, []
    ends = np.cumsum([0, *(level.steps for level in plan)]) / sum(level.steps for level in plan)
    for number, level in enumerate(plan):
        part = progress.part(ends[number], ends[number + 1], f"{progress.stage}, level {number + 1} of {len(plan)}")
        bundles = int(np.clip(level.steps * settings.batch_size / BUNDLE / _REUSE, 4096, _MOST_BUNDLES))
        image = backend.coarsened(fixed, level.blur)
        samples = backend.draw_samples(image, region, level.window, bundles, random)
        if settings.similarity == "mind":
            samples = described(samples, image)
        objective = objective_of(samples, moving, to_moving, level.blur, level.window, settings, backend.coarsened)
        centres = lattice.centres if lattice and level is plan[-1] else nodes_near(samples, level.spacing)
        inherited = seeded(centres, level.spacing, settings, field or start)
        learning = Gaussians(inherited.rows.copy())
        if neighbour:
            learning.rows[:, TRANSLATION] += neighbour.details[number].at(learning.centres, level.spacing)
        resting = left_uncovered(field.gaussians, learning, level.spacing) if field else Gaussians(learning.rows[:0])
        gaussians = optimise(
            learning,
            resting,
            objective,
            samples,
            level,
            settings,
            fixed.grid.free_axes,
            backend,
            random,
            part,
            guidance,
        )
        # The first level's whole motion is its detail, as the next fit has no `start`.
        details.append(Detail(inherited if field else Gaussians.of(centres, 1, 0), gaussians))
        field = GaussianField(gaussians, settings.neighbours, backend, details=tuple(details))
    assert field is not None
    return replace(field, stretch=tuple(lattice.stretch)) if lattice else field
