"""The slices in a folder as any system exports it, and one volume of them, placed by their positions alone."""

import filecmp
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.dicom.tags import damaged_file, is_dicom, read_tags, sop_class
from gaussiandir.io.images.checks import UnusableImage, check_components, checked_grid, unit_columns

_CONVERT = "Convert it to NIfTI or NRRD first, for example with 3D Slicer or dcm2niix."
_POSITION_TOLERANCE = 0.05  # Of a voxel: scanners round positions.
MAX_FILES = 200_000
_COMPANION_MODALITIES = ("RTDOSE", "RTIMAGE", "SEG")  # Planning systems export these beside the scan.
_SCAN_CLASSES = {f"1.2.840.10008.5.1.4.1.1.{number}" for number in (2, 4, 128)}  # CT, MR and PET.
_SCREEN_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


@dataclass(frozen=True, eq=False)
class Slice:
    path: Path
    tags: dict[str, str] = field(repr=False)  # They name the patient.

    def numbers(self, name: str, count: int) -> np.ndarray:
        try:
            values = np.array(self.tags[name].split("\\"), float).reshape(count)
            if np.isfinite(values).all():
                return values
        except (KeyError, ValueError):
            pass
        raise UnusableImage(f"has a slice without a valid {name.replace('_', ' ')}, {self.path.name}. {_CONVERT}")

    @property
    def size(self) -> tuple[int, int]:
        return int(self.numbers("columns", 1)[0]), int(self.numbers("rows", 1)[0])

    @property
    def steps(self) -> np.ndarray:
        """The world step to the next column and to the next row, as two columns."""
        return unit_columns(self.numbers("orientation", 6).reshape(2, 3).T) * self.numbers("pixel_spacing", 2)[::-1]

    def placed(self, pixels: np.ndarray) -> np.ndarray:
        """Rows and columns, shaped (n, 2), as world points in the very plane that this slice states."""
        return self.numbers("position", 3) + pixels[:, ::-1] @ self.steps.T


def is_rescaled(slices: list[Slice]) -> bool:
    """Whether a rescaling says what the series' values are. Many scanners write one that changes nothing."""

    def changes(text: str, neutral: float) -> bool:
        try:
            return float(text or neutral) != neutral
        except ValueError:
            return True

    return any(
        changes(tags.get("slope", ""), 1) or changes(tags.get("intercept", ""), 0) or tags.get("rescale_type") == "HU"
        for tags in (each.tags for each in slices)
    )


def read_slices(slices: list[Slice], grid: Grid, *, vectors: bool) -> Volume:
    from gaussiandir.io.dicom.pixels import read_pixels  # It loads pydicom.

    read = partial(read_pixels, is_rescaled=is_rescaled(slices))
    first = read(slices[0].path)
    check_components(math.prod(first.shape[2:]), vectors=vectors)
    array = np.empty((len(slices), *first.shape), first.dtype)
    for index, dicom_slice in enumerate(slices):
        pixels = read(dicom_slice.path) if index else first
        if pixels.shape != first.shape or pixels.shape[:2] != grid.shape[1:]:
            raise damaged_file(dicom_slice.path)
        # Each slice has its own rescaling, so a later one may need a wider type.
        array = array.astype(np.promote_types(array.dtype, pixels.dtype), copy=False)
        array[index] = pixels
    return Volume(array, grid)


def stacked(slices: list[Slice]) -> tuple[list[Slice], Grid]:
    """The slices in order along their normal, and their grid. A tilted gantry gives a sheared one."""
    _check_alike(slices)
    steps, size = slices[0].steps, slices[0].size
    normal = np.cross(*unit_columns(steps).T)
    # Before anything divides by the steps.
    checked_grid((*size, len(slices)), [*np.linalg.norm(steps, axis=0), 1], np.column_stack([steps, normal]), [0] * 3)
    slices = sorted(slices, key=lambda dicom_slice: float(dicom_slice.numbers("position", 3) @ normal))
    positions = np.array([dicom_slice.numbers("position", 3) for dicom_slice in slices])
    if len(slices) == 1:
        thickness = slices[0].numbers("thickness", 1)[0] if slices[0].tags.get("thickness") else 0
        advance = normal * (abs(thickness) or 1)
    else:
        advance = _even_advance(slices, positions, normal)
    axes = np.column_stack([steps, advance])
    return slices, checked_grid((*size, len(slices)), np.linalg.norm(axes, axis=0), unit_columns(axes), positions[0])


def upright_directions(scan: Grid) -> np.ndarray:
    """Orthogonal, right-handed unit axes in array order: the slices' normal, down their columns, along their rows."""
    row, column = (scan.axes / scan.spacing).T[[2, 1]]
    normal = np.cross(row, column)
    return unit_columns(np.column_stack([normal, np.cross(normal, row), row]))


def _check_alike(slices: list[Slice]) -> None:
    for dicom_slice in slices:
        if dicom_slice.tags.get("frames", "").lstrip("+0") not in ("", "1"):
            raise UnusableImage(f"holds a multi-frame DICOM file, {dicom_slice.path.name}. {_CONVERT}")
        if "MOSAIC" in dicom_slice.tags.get("image_type", ""):
            raise UnusableImage(f"holds a mosaic of slices in one file, {dicom_slice.path.name}. {_CONVERT}")
    size, steps = slices[0].size, slices[0].steps
    tolerance = _POSITION_TOLERANCE * np.linalg.norm(steps, axis=0).min()
    for other in slices[1:]:
        if other.size != size or np.abs((other.steps - steps) * size).max() > tolerance:
            raise UnusableImage(
                f"has slices of different size, spacing or orientation ({slices[0].path.name} and {other.path.name}). "
                "Remove localisers and other views from the folder."
            )


def _even_advance(slices: list[Slice], positions: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The world step from each slice to the next."""
    gaps = np.diff(positions @ normal)
    usual = float(np.sort(gaps)[(len(gaps) - 1) // 2])

    def pair(index: np.intp) -> str:
        return f"{slices[index].path.name} and {slices[index + 1].path.name}"

    if gaps.min() < 1e-4:
        raise UnusableImage(
            f"has several slices at one position ({pair(gaps.argmin())}): phases, echoes or copies. "
            "Give a folder with one volume."
        )
    advance = (positions[-1] - positions[0]) / len(gaps)
    misplacement = positions - positions[0] - np.outer(np.arange(len(positions)), advance)
    if np.abs(misplacement @ normal).max() > _POSITION_TOLERANCE * usual:
        worst = np.abs(gaps - usual).argmax()
        raise UnusableImage(
            f"has missing or unevenly spaced slices: {pair(worst)} are {gaps[worst]:.4g} mm apart, and others "
            f"{usual:.4g} mm. Add the missing slices, or resample the series to even spacing."
        )
    if np.abs(misplacement @ np.linalg.pinv(slices[0].steps).T).max() > 4 * _POSITION_TOLERANCE:
        raise UnusableImage(f"has slices that are shifted sideways against each other. {_CONVERT}")
    # Rounded positions must not pass for a tilt, which other programs handle badly.
    sideways = (advance - normal * (advance @ normal)) * len(gaps)
    is_tilted = np.abs(np.linalg.pinv(slices[0].steps) @ sideways).max() > 4 * _POSITION_TOLERANCE
    return advance if is_tilted else normal * (advance @ normal)


def dicom_files(folder: Path) -> Iterator[Path]:
    """At any depth, without hidden files."""
    return (path for path in _files_below(folder) if path.suffix.lower() == ".dcm" or is_dicom(path))


def find_slices(folder: Path) -> tuple[list[Slice], list[Path]]:
    """The slices of scans, and the files that were slices before they were damaged."""
    files = [Slice(path, read_tags(path)) for path in dicom_files(folder)]
    images = [file for file in files if file.tags]
    classes = _SCAN_CLASSES | {image.tags.get("class", "") for image in images}
    unread = {file.path: sop_class(file.path) for file in files if not file.tags}
    damaged = [path for path, kind in unread.items() if any(name.startswith(kind) for name in classes)]
    return _without_copies([image for image in images if not _is_companion(image)] or images), damaged


def _files_below(folder: Path) -> list[Path]:
    files: list[Path] = []
    waiting, seen = [folder], {os.path.realpath(folder)}
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    continue
                if entry.is_file():
                    files.append(Path(entry))
                elif entry.is_dir() and os.access(entry, os.R_OK) and (place := os.path.realpath(entry)) not in seen:
                    seen.add(place)
                    waiting.append(Path(entry))
                if len(files) + len(seen) > MAX_FILES:
                    raise UnusableImage(f"holds more than {MAX_FILES:,} files. Give the folder of one patient.")
    return sorted(files)


def _is_companion(image: Slice) -> bool:
    return (
        image.tags.get("modality") in _COMPANION_MODALITIES
        or "LOCALIZER" in image.tags.get("image_type", "")
        or (not image.tags.get("position") and sop_class(image.path).startswith(_SCREEN_CAPTURE))
    )


def _without_copies(images: list[Slice]) -> list[Slice]:
    """Exporting twice into one folder leaves each file twice."""
    kept: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    for image in images:
        alike = kept[tuple(image.tags.values())]
        if not alike or not filecmp.cmp(alike[0].path, image.path, shallow=False):
            alike.append(image)
    return [image for alike in kept.values() for image in alike]
