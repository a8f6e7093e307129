"""report.json, which also records the two images' grids."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.result_members import CHECKSUMS, write_record
from gaussiandir.results.input_paths import with_paths, without_paths

if TYPE_CHECKING:
    from gaussiandir.geometry.transform import Transform

FORMAT_VERSION = 1
ROLES = "fixed", "moving"
STATUSES = "failed", "doubtful", "ok"
FORMS_KEY = "nifti_forms"


def describe_grid(grid: Grid) -> dict[str, Any]:
    """In ITK's terms and order, always with three axes."""
    return {
        "dimension": grid.dimension,
        "size": list(grid.shape[::-1]),
        "spacing": grid.spacing[::-1].tolist(),
        "origin": grid.origin.tolist(),
        "direction": (grid.axes / grid.spacing)[:, ::-1].ravel().tolist(),
        FORMS_KEY: grid.nifti_forms,
    }


def described_grid(entry: Mapping[str, Any]) -> Grid:
    axes = np.reshape(entry["direction"], (3, 3)) * entry["spacing"]
    shape, origin = tuple(map(int, entry["size"][::-1])), np.array(entry["origin"], float)
    return Grid(shape, axes[:, ::-1].copy(), origin, entry["dimension"], entry.get(FORMS_KEY))


def described_linear_part(transform: "Transform", fixed: Grid) -> dict[str, Any]:
    from gaussiandir.geometry.transform import linear_motion  # It loads Numba, which Slicer's own process lacks.

    motion, size = linear_motion(transform.affine, fixed.centre), fixed.dimension
    free = np.linalg.qr(fixed.axes[:, fixed.free_axes])[0]
    return {
        "is_whole": transform.is_linear,
        "centre": fixed.centre[:size].tolist(),
        "shift": motion.shift[:size].tolist(),
        "rotation": motion.degrees[0 if size == 3 else 2 :].tolist(),
        "stretches": np.linalg.svd(transform.affine[:3, :3] @ free, compute_uv=False).tolist(),
        "matrix": transform.affine.tolist(),
    }


def is_linear(report: Mapping[str, Any]) -> bool:
    return bool(report.get("linear", {}).get("is_whole"))


def scan_grid(report: Mapping[str, Any], role: str) -> Grid | None:
    """The grid of that scan, which a DICOM registration lacks unless the scan was given with it."""
    return described_grid(report[role]) if report[role].get("grid_from", "scan") == "scan" else None


def worst_status(statuses: Iterable[str]) -> str:
    return min(statuses, key=STATUSES.index)


def is_guidance(points: np.ndarray, report: Mapping[str, Any], role: str) -> np.ndarray:
    """True for each point of that image that lies within a voxel of one that guided the result."""
    near = np.zeros(len(points), bool)
    if not len(report[role].get("guidance", [])):
        return near
    grid = described_grid(report[role])
    indices = grid.world_to_index(np.pad(points, [(0, 0), (0, 3 - points.shape[1])]))
    for guide in report[role]["guidance"]:
        near |= np.linalg.norm(indices - grid.world_to_index(guide), axis=1) <= 1
    return near


def write_report(report: Mapping[str, Any], path: Path, *, identifiers: bool = False) -> None:
    """Write it last, as it vouches for the files beside it."""
    write_record(report if identifiers else without_paths(report), path)


def read_report(path: Path) -> dict[str, Any]:
    try:
        report = json.loads(path.read_text(encoding="utf-8-sig"))
        is_newer = report["format_version"] > FORMAT_VERSION
        if not is_newer:
            for role in ("fixed", "moving"):
                described_grid(report[role])
            report["status"], report["warnings"]
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"{path.parent} holds no result. Give the folder that `gaussiandir register --out` wrote."
        ) from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is unreadable or damaged. Copy it again, or register again.") from error
    if is_newer:
        raise InputError(f"{path} was written by a newer GaussianDIR. Upgrade to open it.")
    report.pop(CHECKSUMS, None)
    return with_paths(report)
