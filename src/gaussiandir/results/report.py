"""report.json: what a registration measured, and its two scans. Users see a dict, and the source reads a `Report`.

Slicer's panels import this, so it loads neither Numba nor SimpleITK.
"""

import json
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.grid_record import FORMS_KEY, describe_grid, described_grid
from gaussiandir.io.images.stacks import told_size
from gaussiandir.io.result_members import (
    CHECKSUMS,
    COMPOSED_METHOD,
    FOREIGN_METHOD,
    LARGE_STORAGE,
    REG_METHOD,
    RETINA_KIND,
    write_record,
)
from gaussiandir.results.input_paths import path_of, with_paths, without_paths
from gaussiandir.version import __version__

if TYPE_CHECKING:
    from gaussiandir.geometry.transform import Transform

FORMAT_VERSION = 1
ROLES = "fixed", "moving"
STATUSES = "failed", "doubtful", "ok"
_SAMPLES, _SUMS = 2**14, 6
# Two signatures differ by about the scans' RMS difference over their spread. A converter's rounding stays below this.
_SAME_WITHIN = 3e-3
_Value = TypeVar("_Value")
_REQUIRED: Any = object()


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


def describe_scan(source: object, grid: Grid, voxels: Volume | None = None, **more: Any) -> dict[str, Any]:
    """What a report needs to find a scan again, and to know it."""
    signed = {"signature": signature_of(voxels)} if voxels else {}
    told = {"voxel_size": size} if (size := told_size(source)) else {}
    return {"path": path_of(source), **signed, **told, **describe_grid(grid), **more}


def versions(*libraries: str) -> dict[str, str]:
    """Ours, and those of libraries that have been imported."""
    ours = {"gaussiandir": __version__, "python": platform.python_version()}
    return ours | {name: str(sys.modules[name].__version__) for name in ("SimpleITK", *libraries)}


class _Key(Generic[_Value]):
    """An attribute that is kept under its name in the owner's `entries`."""

    def __init__(self, default: _Value = _REQUIRED) -> None:
        self._default = default

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, _: type) -> _Value:
        if self._default is _REQUIRED:
            return owner.entries[self._name]
        return owner.entries.get(self._name, self._default)

    def __set__(self, owner: Any, value: _Value) -> None:
        owner.entries[self._name] = value


class ScanRecord:
    """What a report says of its fixed or its moving image."""

    path = _Key[str | None](None)
    mask = _Key[str | None](None)
    masked = _Key(False)  # in place of a mask's path that is not known
    series = _Key[str | None](None)
    signature = _Key[list[float] | None](None)
    voxel_size = _Key[list[float] | None](None)  # in micrometres, if it was told and not read
    guidance = _Key[Sequence[Sequence[float]]](())
    guiding_structures = _Key[Sequence[str]](())  # their names, or their label numbers as text
    guiding_footprints = _Key[Sequence[Mapping[str, Any]]](())
    earlier_guidance = _Key[Sequence[Sequence[float]]](())  # of a chain's links, or from a REG file
    content = _Key[str | None](None)
    grid_from = _Key[str | None]("scan")  # A file that came without the scan has its own nodes, or nothing.

    def __init__(self, entries: dict[str, Any], role: str) -> None:
        self.entries, self.role = entries, role

    @cached_property
    def grid(self) -> Grid:
        return described_grid(self.entries)

    @property
    def scan_grid(self) -> Grid | None:
        return self.grid if self.grid_from == "scan" else None

    def check_grid(self) -> None:
        if self.grid_from is None:
            role = self.role
            raise InputError(
                f"This registration does not hold the {role} scan's grid. Give that scan with `{role}`, "
                "or to warp an image, any grid with `reference`."
            )

    @property
    def is_placed_as_by_itk(self) -> bool:
        """True of a result that was made when files were placed as ITK places them. Its transform is in that world."""
        return FORMS_KEY not in self.entries

    def recognises(self, scan: Volume) -> bool:
        """For a scan in the registered place. A record without a signature cannot tell, and takes any."""
        return self.signature is None or np.allclose(signature_of(scan, self.grid), self.signature, 0, _SAME_WITHIN)

    def check_voxels(self, scan: Volume) -> None:
        if not self.recognises(scan):
            role = self.role
            raise InputError(f"The {role} image is not the one that was registered. Give the right one with `{role}`.")

    def differs_from(self, other: "ScanRecord") -> bool:
        """Only signatures that were taken on one grid can be compared."""
        if self.signature is None or other.signature is None or not self.grid.matches(other.grid):
            return False
        return not np.allclose(self.signature, other.signature, 0, _SAME_WITHIN)

    def is_guidance(self, points: np.ndarray) -> np.ndarray:
        """True for each point that lies within a voxel of one that guided the result."""
        near, in_space = np.zeros(len(points), bool), np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
        for guide in (*self.guidance, *self.earlier_guidance):
            near |= np.linalg.norm(self.grid.world_to_index(in_space) - self.grid.world_to_index(guide), axis=1) <= 1
        return near


@dataclass(frozen=True)
class Method:
    """What made a result. `work` is filled from its report. `function` can repeat it from what that records."""

    title: str
    work: str = "{method} method"
    function: str | None = None
    correlation: str = "local"
    takes_masks: bool = False
    is_ours: bool = True  # Another system's registration has passed none of our checks.


_METHODS = {
    "gaussian": Method("Gaussian control points", "{gaussians} Gaussians, {backend}", "register", takes_masks=True),
    "dense": Method("Large volumes, tile by tile", "{model[architecture]} model", "register_dense"),
    REG_METHOD: Method("Read from a DICOM registration object", is_ours=False),
    FOREIGN_METHOD: Method("Read from another program's transform", is_ours=False),
    COMPOSED_METHOD: Method("Composed of several registrations"),
}


class Report:
    """A view of the dict, whose keys docs/results.md explains. Changes go into it, and unknown keys stay there."""

    status = _Key[str]()
    warnings = _Key[list[str]]()
    kind = _Key[str | None](None)
    unit = _Key("mm")
    storage = _Key[str | None](None)
    # What was measured
    similarity = _Key[dict[str, Any]]({})
    jacobian = _Key[dict[str, float]]({})
    largest_motion = _Key[float]()
    linear = _Key[dict[str, Any]]({})
    search = _Key[dict[str, Any]]({})
    structure_guidance = _Key[list[dict[str, Any]]]([])
    intensity = _Key[dict[str, dict[str, float]]]({})
    matches = _Key[int | None](None)
    overlap = _Key[float]()
    vessel_check = _Key[dict[str, Any]]()
    details = _Key[dict[str, Any]]()
    mosaic = _Key[dict[str, Any]]()
    # What was asked for, and what it built on
    preset = _Key[str | None](None)
    settings = _Key[dict[str, Any]]({})
    seed = _Key[int]()
    initial_transform = _Key[list[str | None] | str | bool](False)
    refined = _Key[str | bool](False)
    focus = _Key[dict[str, Any]]({})
    started_from = _Key[str | None](None)
    inverted = _Key(False)
    preview = _Key(False)
    registration = _Key[dict[str, Any]]({})
    links = _Key[list[dict[str, Any]]]([])
    # What ran
    choices = _Key[dict[str, str]]({})
    gaussians = _Key[int]()
    model = _Key[dict[str, str]]({})
    network = _Key[dict[str, Any]]()
    detail = _Key[dict[str, Any] | None]()
    workers = _Key[int | str]()
    resumed_tasks = _Key[int]()
    backend = _Key[str]()
    device = _Key[str]()
    threads = _Key[int]()
    versions = _Key[dict[str, str]]({})
    timings = _Key[dict[str, float]]()

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.entries = cast(dict[str, Any], entries)

    @classmethod
    def of(cls, method: str, fixed: dict[str, Any], moving: dict[str, Any], **entries: Any) -> Self:
        """A new report. The scans come from `describe_scan`, and `entries` must be among the attributes."""
        if unknown := [name for name in entries if not isinstance(vars(Report).get(name), _Key)]:
            raise TypeError(f"A report has no {unknown[0]}.")
        if "settings" in entries:
            entries = entries | {"preset": entries.get("preset"), "seed": entries["settings"]["seed"]}
        start = {"format_version": FORMAT_VERSION, "status": "ok", "warnings": [], "method": method}
        return cls(start | entries | {"fixed": fixed, "moving": moving})

    @property
    def method(self) -> Method:
        name = self.entries.get("method", "not recorded")
        if self.kind != RETINA_KIND:
            method = _METHODS.get(name, Method(name))
            return method if all(link["checked"] for link in self.links) else replace(method, is_ours=False)
        function = "register_retina" if name == "gaussian" else None
        return Method(f"Fundus photographs, {name}", function=function, correlation="vessel")

    def scan(self, role: str) -> ScanRecord:
        return ScanRecord(self.entries[role], role)

    @property
    def scans(self) -> tuple[ScanRecord, ScanRecord]:
        return self.scan("fixed"), self.scan("moving")

    @property
    def files(self) -> list[Path]:
        """The images and masks that were registered, and the files that a transform was read from."""
        scans = [path for scan in self.scans for path in (scan.path, scan.mask)]
        return [Path(path) for path in (*scans, *(self.registration.get("parts") or ())) if path]

    @property
    def is_linear(self) -> bool:
        return bool(self.linear.get("is_whole"))

    @property
    def is_large(self) -> bool:
        return self.storage == LARGE_STORAGE

    def swapped(self) -> "Report":
        """For the inverse, which is in memory and has no mosaic."""
        kept = {key: value for key, value in self.entries.items() if key not in ("storage", "mosaic")}
        if scan := self.focus.get("scan"):
            kept["focus"] = self.focus | {"scan": ROLES[scan == "fixed"]}
        return Report(kept | {"fixed": kept["moving"], "moving": kept["fixed"], "inverted": not self.inverted})


def worst_status(statuses: Iterable[str]) -> str:
    return min(statuses, key=STATUSES.index)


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
