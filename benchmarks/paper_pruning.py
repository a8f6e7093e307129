"""A fitted transform, made again from only some of its Gaussians."""

import numpy as np

from gaussiandir import InputError, Result
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.field import GaussianField
from gaussiandir.gaussian.model import Gaussians, needs_rich_rows
from gaussiandir.gaussian.plan import Plan
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import covering_lattice, unfolded


def randomly_pruned(result: Result, share: float) -> tuple[Transform, int]:
    """The transform without this share of the Gaussians, and how many are left. Nothing is fitted again."""
    fitted, settings = result.gaussians, Plan(**result.report["settings"])
    assert fitted is not None
    if needs_rich_rows(settings) or len(set(fitted.parts)) != 1:
        raise InputError("Random pruning needs one field of isotropic Gaussians that translate. Leave it out.")
    # One order for every share, so that each deletes those of the smaller shares and more.
    order = np.random.default_rng(settings.seed).permutation(len(fitted))
    kept = order[: max(round((1 - share) * len(fitted)), 1)]
    # The Gaussians were fitted, and find their neighbours, in the frame in which they are spheres.
    to_frame = np.linalg.inv(fitted.axes[0] / fitted.widths[0])
    gaussians = Gaussians.of(
        fitted.centres[kept] @ to_frame.T, fitted.widths[kept], fitted.translations[kept] @ to_frame.T
    )
    nodes = covering_lattice(result.mapping.grid, settings.field_spacing)
    step = np.diag(to_frame @ nodes.axes)
    field = GaussianField(gaussians, settings.neighbours, NumbaBackend())
    motion = field.on_lattice(to_frame @ nodes.origin, step, np.ones(nodes.shape, bool)) / step.astype(np.float32)
    return Transform(fitted.affine, unfolded(Volume(motion, nodes), settings.min_jacobian)), len(kept)
