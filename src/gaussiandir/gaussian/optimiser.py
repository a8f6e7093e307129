"""Fitting the Gaussians of one level with Adam."""

import numpy as np

from gaussiandir.gaussian.backends.interface import MOMENTUM_DECAY, VARIANCE_DECAY, AdamState, Backend, Objective, Steps
from gaussiandir.gaussian.density import cloned_and_pruned
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.guidance import Guidance
from gaussiandir.gaussian.model import CENTRE, ORIENTATION, ROTATION, STRETCH, TRANSLATION, WIDTH, Gaussians
from gaussiandir.gaussian.plan import Level, Plan
from gaussiandir.gaussian.sampling import BUNDLE, Samples
from gaussiandir.progress import Progress

_NEIGHBOUR_INTERVAL = 200
_POINTS_BETWEEN_REPORTS = 520_000
_DENSITY_CONTROL_ENDS = 0.6
_WIDTH_RANGE = 0.3, 1.0


def rate_factors(steps: int, warm_up: float) -> np.ndarray:
    """A linear rise, then a cosine decay, times Adam's bias correction."""
    done = np.arange(1, steps + 1)
    schedule = np.minimum(done / max(warm_up * steps, 1), 1) * 0.5 * (1 + np.cos(np.pi * (done - 1) / steps))
    return (schedule * np.sqrt(1 - VARIANCE_DECAY**done) / (1 - MOMENTUM_DECAY**done)).astype(np.float32)


def _initial_state(
    learning: Gaussians, resting: Gaussians, spacing: float, plan: Plan, free_axes: np.ndarray
) -> AdamState:
    rows = np.concatenate([learning.rows, resting.rows])
    rates, lowest, highest = np.zeros_like(rows), np.full_like(rows, -np.inf), np.full_like(rows, np.inf)
    own = slice(len(learning))
    rates[own, CENTRE] = plan.centre_rate * spacing * free_axes
    rates[own, WIDTH] = plan.width_rate * plan.width * spacing
    rates[own, TRANSLATION] = plan.translation_rate * spacing * free_axes
    lowest[own, CENTRE], highest[own, CENTRE] = learning.centres - spacing, learning.centres + spacing
    lowest[own, WIDTH], highest[own, WIDTH] = np.multiply(_WIDTH_RANGE, spacing)
    # A turn is half its angle, and leaves a single slice only if it is about the normal.
    turns = 0.5 * (free_axes.sum() - free_axes == 2)
    if plan.shape != "isotropic":
        rates[own, WIDTH], rates[own, STRETCH] = 0, plan.width_rate * free_axes
        lowest[own, STRETCH], highest[own, STRETCH] = np.log(np.divide(_WIDTH_RANGE, plan.width))
    if plan.shape == "rotated":
        rates[own, ORIENTATION] = plan.rotation_rate * turns
    if plan.motion == "rigid":
        rates[own, ROTATION] = plan.rotation_rate * turns
    return AdamState(rows, rates, lowest, highest, *np.zeros((3, *rows.shape), np.float32))


def optimise(
    learning: Gaussians,
    resting: Gaussians,
    objective: Objective,
    samples: Samples,
    level: Level,
    plan: Plan,
    free_axes: np.ndarray,
    backend: Backend,
    random: np.random.Generator,
    progress: Progress,
    guidance: Guidance | None,
) -> Gaussians:
    """Both sets of Gaussians, after fitting the `learning` ones."""
    state = _initial_state(learning, resting, level.spacing, plan, free_axes)
    factors = rate_factors(level.steps, plan.warm_up)
    # Adam would move a Gaussian that hardly any sample reaches as fast as the rest. This damps it.
    epsilon = plan.damping * plan.batch_size / BUNDLE / len(learning) / level.window
    interval = plan.density_interval or level.steps
    density_steps = set(range(interval, int(_DENSITY_CONTROL_ENDS * level.steps) + 1, interval))
    neighbour_steps = density_steps | set(range(0, level.steps, _NEIGHBOUR_INTERVAL))
    starts = sorted(neighbour_steps | set(range(0, level.steps, max(_POINTS_BETWEEN_REPORTS // plan.batch_size, 1))))
    for start, stop in zip(starts, [*starts[1:], level.steps], strict=True):
        if start in density_steps:
            state = cloned_and_pruned(state, plan, free_axes, random)
        if start in neighbour_steps:
            neighbours = backend.nearest(state.rows[:, CENTRE], samples.cell_centres, plan.neighbours)
        if guidance:
            field = GaussianField(Gaussians(state.rows), plan.neighbours, backend)
            state.rows[:, TRANSLATION] += guidance.correction(field.at, field.gaussians.centres, level.spacing)
        batches = samples.batches(stop - start, plan.batch_size, random)
        state = backend.descend(objective, state, Steps(neighbours, batches, factors[start:stop], epsilon))
        progress.reach(stop / level.steps)
    return Gaussians(state.rows)
