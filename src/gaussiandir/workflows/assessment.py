"""What a finished fit is worth: the measured part of its report."""

import platform
import sys
from typing import Any

import numpy as np
import SimpleITK as sitk

from gaussiandir.gaussian.agreement import agreement
from gaussiandir.gaussian.engine import Fit
from gaussiandir.gaussian.model import frame_to_world
from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.jacobian import jacobian_determinants, jacobian_summary
from gaussiandir.geometry.transform import Transform
from gaussiandir.quality.verdict import judge
from gaussiandir.version import __version__

_PROBES = 20_000


def versions(*libraries: str) -> dict[str, str]:
    """Ours, and those of libraries that have been imported."""
    basics = {
        "gaussiandir": __version__,
        "python": platform.python_version(),
        "SimpleITK": sitk.Version.VersionString(),
    }
    return basics | {name: str(sys.modules[name].__version__) for name in libraries}


def assess(
    fit: Fit, transform: Transform, fixed: Grid, cautions: list[str], jacobian: dict[str, float] | None = None
) -> dict[str, Any]:
    """`transform` is the fit's own, followed by the initial transform if there was one.

    `jacobian` is its summary, if that has been measured on a finer grid than `fixed`.
    """
    main = fit.parts[0]
    unmoved = Transform.linear(np.eye(4), fixed)
    parts = {
        part.name: {"before": agreement(part, unmoved), "after": agreement(part, fit.fixed_to_moving)}
        for part in fit.parts
    }
    determinants = jacobian_determinants(transform, fixed)
    jacobian = jacobian or jacobian_summary(determinants)

    voxels = np.flatnonzero(main.region.array)
    probes = np.column_stack(np.unravel_index(voxels[:: len(voxels) // _PROBES + 1], main.region.grid.shape))
    probes = np.rint(fixed.world_to_index(main.region.grid.index_to_world(probes))).astype(int)
    linear = fit.fixed_to_moving.affine[:3, :3]
    verdict = judge(
        {name: part["after"] for name, part in parts.items()},
        np.linalg.svd(linear @ np.linalg.qr(frame_to_world(fixed)[:3, :3][:, fixed.free_axes])[0], compute_uv=False),
        determinants.array[tuple(probes.T)] / np.linalg.det(transform.affine),
        jacobian["folded_percent"],
        main.settings,
    )
    verdict.cautions.extend(cautions)
    before, after = (parts[main.name][when]["local_correlation"] for when in ("before", "after"))
    return {
        "status": verdict.status,
        "warnings": verdict.failures + verdict.cautions,
        "similarity": {
            "measure": "local_correlation",
            "part": main.name,
            "before": before,
            "after": after,
            "parts": parts,
        },
        "jacobian": jacobian,
        "largest_motion": transform.largest_motion(fixed),
    }
