"""A few numbers that tell one scan from any other on the same grid, such as the next phase, and identify nobody."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.report import described_grid

_SAMPLES, _SUMS = 2**14, 6
# Two signatures differ by about the scans' RMS difference over their spread. A converter's rounding stays below this.
_SAME_WITHIN = 3e-3


def signature_of(scan: Volume, registered: Grid | None = None) -> list[float]:
    """Sums of voxels with random signs. A copy that is rescaled, or stored in another order, has the same."""
    grid, random = registered or scan.grid, np.random.RandomState(0)  # NumPy promises never to change this stream.
    points = grid.index_to_world(np.floor(random.random_sample((_SAMPLES, 3)) * grid.shape))
    indices = np.clip(np.rint(scan.grid.world_to_index(points)).astype(int), 0, np.array(scan.grid.shape) - 1)
    values = scan.array[tuple(indices.T)].reshape(_SAMPLES, -1).mean(axis=1, dtype=float)
    known = np.isfinite(values)
    values = np.where(known, values - values[known].mean(), 0) if known.any() else np.zeros(_SAMPLES)
    sums = (np.where(random.random_sample((_SUMS, _SAMPLES)) < 0.5, -1, 1) * values).sum(axis=1)
    return np.round(sums / (np.linalg.norm(values) or 1), 5).tolist()


def is_registered(report: Mapping[str, Any], role: str, scan: Volume) -> bool:
    """For a scan in the registered place. A report without a signature cannot tell, and takes any."""
    if (stored := report[role].get("signature")) is None:
        return True
    return np.allclose(signature_of(scan, described_grid(report[role])), stored, rtol=0, atol=_SAME_WITHIN)


def signatures_differ(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """For two reports' entries of a scan. Only signatures that were taken on one grid can be compared."""
    if not ("signature" in first and "signature" in second and described_grid(first).matches(described_grid(second))):
        return False
    return not np.allclose(first["signature"], second["signature"], rtol=0, atol=_SAME_WITHIN)


def check_voxels(report: Mapping[str, Any], role: str, scan: Volume) -> None:
    if not is_registered(report, role, scan):
        raise InputError(f"The {role} image is not the one that was registered. Give the right one with --{role}.")
