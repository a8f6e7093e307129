"""Where Gaussians are: seeding a level, then cloning and pruning."""

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.gaussian.backends.interface import AdamState
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.model import CENTRE, WIDTH, Gaussians, needs_rich_rows
from gaussiandir.gaussian.neighbours import bucketed, nearest
from gaussiandir.gaussian.plan import Plan
from gaussiandir.gaussian.sampling import Samples

# One round changes at most this share of the Gaussians either way, so that pruning cannot open a wide hole.
_MOST_CHANGED = 0.1


def nodes_near(samples: Samples, spacing: float) -> np.ndarray:
    """The nodes of a lattice that lie among the samples."""
    points = samples.bundles[:, :3, 0] / spacing
    reach = 0.3 * np.vstack([np.eye(3), -np.eye(3)]).astype(np.float32)
    shape = tuple(int(most + 2) for most in points.max(axis=0))
    keys = np.concatenate(
        [np.ravel_multi_index(tuple((points + shift + 0.5).astype(np.intp).T), shape) for shift in reach]
    )
    keys.sort()
    return np.column_stack(np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], shape)) * spacing


def seeded(centres: np.ndarray, spacing: float, plan: Plan, coarser: GaussianField | None) -> Gaussians:
    """Gaussians that start as the coarser level's field."""
    if len(centres) > plan.max_gaussians:
        raise InputError(
            f"A spacing of {spacing:.3g} mm needs {len(centres)} Gaussians, but max_gaussians is "
            f"{plan.max_gaussians}. Raise the spacing, or max_gaussians."
        )
    gaussians = Gaussians.of(centres, plan.width * spacing, coarser.at(centres) if coarser else 0)
    return gaussians.enriched() if needs_rich_rows(plan) else gaussians


def left_uncovered(coarser: Gaussians, finer: Gaussians, spacing: float) -> Gaussians:
    """The coarser Gaussians that lie beyond the finer ones. They stay, to keep the field smooth out there."""
    return Gaussians(coarser.rows[nearest(bucketed(finer.centres), coarser.centres, 1)[1][:, 0] > spacing])


def cloned_and_pruned(state: AdamState, plan: Plan, free_axes: np.ndarray, random: np.random.Generator) -> AdamState:
    """Clone Gaussians whose centres have had large gradients and drop those with small ones, as in the paper."""
    norms = np.sqrt(state.gradient_squares[:, CENTRE].sum(axis=1))
    learning = np.flatnonzero(state.rates.any(axis=1))
    ranked, mean = learning[np.argsort(norms[learning], kind="stable")], norms[learning].mean()
    most = int(_MOST_CHANGED * len(learning))
    weakest, strongest = ranked[:most], ranked[::-1][: min(most, max(plan.max_gaussians - len(learning), 0))]
    kept = np.delete(np.arange(len(norms)), weakest[norms[weakest] < plan.prune_threshold * mean])
    parents = strongest[norms[strongest] > plan.clone_threshold * mean]
    changed = AdamState(*(array[np.concatenate([kept, parents])] for array in state))
    jumps = random.standard_normal((len(parents), 3)) * state.rows[parents, WIDTH, None] * free_axes
    for array in (changed.rows, changed.lowest, changed.highest):
        array[len(kept) :, CENTRE] += jumps
    changed.gradient_squares[:] = 0
    return changed
