"""Copies of a pair as scanners and users spoil them, each with the ground truth that both images still show."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

Random = np.random.Generator


@dataclass(frozen=True)
class Scan:
    image: sitk.Image
    truth: sitk.Image | np.ndarray  # labels, or LPS points

    def indices(self) -> np.ndarray:
        """Of the ground truth, as (column, row, slice)."""
        if isinstance(self.truth, np.ndarray):
            return np.array([self.image.TransformPhysicalPointToContinuousIndex(p) for p in self.truth.tolist()])
        return np.argwhere(sitk.GetArrayViewFromImage(self.truth))[:, ::-1]

    def each(self, change: Callable[[sitk.Image], sitk.Image]) -> "Scan":
        return Scan(change(self.image), self.truth if isinstance(self.truth, np.ndarray) else change(self.truth))

    def misplaced(self, turn: np.ndarray, shift: np.ndarray | float = 0) -> "Scan":
        """The same voxels under a wrong header."""
        middle = np.array(self.image.TransformContinuousIndexToPhysicalPoint(np.divide(self.image.GetSize(), 2)))

        def place(image: sitk.Image) -> sitk.Image:
            image = sitk.Image(image)
            image.SetOrigin(turn @ (image.GetOrigin() - middle) + middle + shift)
            image.SetDirection((turn @ np.reshape(image.GetDirection(), (3, 3))).ravel())
            return image

        scan = self.each(place)
        is_points = isinstance(self.truth, np.ndarray)
        return replace(scan, truth=(self.truth - middle) @ turn.T + middle + shift) if is_points else scan

    def cut(self, **shares: tuple[float, float]) -> "Scan":
        """Along x, y or z, to these shares of the ground truth's span."""
        indices, box = self.indices(), [slice(None)] * 3
        for name, ends in shares.items():
            along = indices[:, "xyz".index(name)]
            first, last = along.min() + np.multiply(ends, np.ptp(along))
            box["xyz".index(name)] = slice(max(int(first), 0), int(last) + 1)
        return self.each(lambda image: image[tuple(box)])

    def repainted(self, change: Callable[[np.ndarray], np.ndarray]) -> "Scan":
        image = sitk.GetImageFromArray(np.float32(change(np.float32(sitk.GetArrayFromImage(self.image)))))
        image.CopyInformation(self.image)
        return replace(self, image=image)

    @property
    def width(self) -> float:
        return float(np.median(np.multiply(self.image.GetSize(), self.image.GetSpacing())))


def _anywhere(random: Random) -> np.ndarray:
    return Rotation.random(rng=random).apply([1, 0, 0])


def _places(values: np.ndarray) -> list[np.ndarray]:
    """From -1 to 1 along each axis."""
    return np.meshgrid(*(np.linspace(-1, 1, size) for size in values.shape), indexing="ij", sparse=True)


def _shaded(values: np.ndarray, random: Random) -> np.ndarray:
    slope = sum(0.4 * part * place for part, place in zip(_anywhere(random), _places(values), strict=True))
    return values.min() + (values - values.min()) * np.exp(slope)


def _noisy(values: np.ndarray, random: Random) -> np.ndarray:
    return random.normal(values, 0.06 * np.ptp(np.quantile(values, (0.01, 0.99))))


def _round(values: np.ndarray, radius: float, fill: float) -> np.ndarray:
    return np.where(np.hypot(*_places(values)[1:]) > radius, fill, values)


_STILL, _CONE = np.eye(3), 0.7
INTENSITIES: dict[str, Callable[[Scan, Scan, Random], tuple[Scan, Scan]]] = {
    "gain": lambda f, m, r: (f, m.repainted(lambda values: (values - values.min()) * r.uniform(1.3, 2))),
    "shaded": lambda f, m, r: (f, m.repainted(lambda values: _shaded(values, r))),
    "noisy": lambda f, m, r: (f, m.repainted(lambda values: _noisy(values, r))),
    "padded": lambda f, m, r: (f, m.repainted(lambda values: _round(values, 1, values.min() - 2 * np.ptp(values)))),
}
KINDS = INTENSITIES | {
    "far": lambda f, m, r: (f, m.misplaced(_STILL, _anywhere(r) * m.width * r.uniform(0.3, 1))),
    "turned": lambda f, m, r: (f, m.misplaced(Rotation.random(rng=r).as_matrix())),
    "prone": lambda f, m, r: (f, m.misplaced(np.diag([-1.0, -1, 1]))),
    "feet-first": lambda f, m, r: (f, m.misplaced(np.diag([-1.0, 1, -1]))),
    "mirrored": lambda f, m, r: (f, m.misplaced(np.diag([-1.0, 1, 1]))),
    "cone": lambda f, m, r: (f.repainted(lambda values: _round(values, _CONE, values.min())), m),
    "slab": lambda f, m, r: (f.cut(z=(0.35, 0.6)), m.misplaced(_STILL, np.array([0, 0, 0.1 * m.width]))),
    "box": lambda f, m, r: (
        f.cut(x=(0, 0.5), y=(0.2, 0.8), z=(0.2, 0.7)),
        m.misplaced(_STILL, _anywhere(r) * 0.15 * m.width),
    ),
    "halves": lambda f, m, r: (f.cut(z=(-9, 0.7)), m.cut(z=(0.3, 9))),
}


def _read(pair: dict[str, str], role: str) -> Scan:
    if f"{role}_points" in pair:
        return Scan(sitk.ReadImage(pair[role]), np.loadtxt(pair[f"{role}_points"], delimiter=",", skiprows=1))
    return Scan(sitk.ReadImage(pair[role]), sitk.ReadImage(pair[f"{role}_labels"]))


def _with_truth(row: dict[str, str], role: str, truth: sitk.Image | np.ndarray, stem: Path) -> None:
    if isinstance(truth, np.ndarray):
        row[f"{role}_points"] = f"{stem}.csv"
        np.savetxt(row[f"{role}_points"], truth, delimiter=",", header="x,y,z")
    else:
        row[f"{role}_labels"] = f"{stem}.nrrd"
        sitk.WriteImage(truth, row[f"{role}_labels"])


def spoiled(pair: dict[str, str], kind: str, random: Random, folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The spoiled pair, and the clean one with the same part of the ground truth."""
    clean = _read(pair, "fixed"), _read(pair, "moving")
    scans = KINDS[kind](*clean, random)
    truths = [[scan.truth for scan in each] for each in (scans, clean)]
    if "fixed_points" in pair:
        fixed, moving = (2 * scan.indices() / scan.image.GetSize() - 1 for scan in scans)
        shown = (np.abs(np.hstack([fixed, moving])) < 1).all(axis=1)
        shown &= np.hypot(*fixed[:, :2].T) < (_CONE - 0.05 if kind == "cone" else np.inf)
        truths = [[points[shown] for points in each] for each in truths]
    elif kind in ("slab", "box", "halves"):
        truths[1] = [truths[0][0], truths[kind != "halves"][1]]
    rows = {"name": f"{pair['name']}-{kind}"}, {key: pair[key] for key in ("name", "fixed", "moving")}
    for number, role in enumerate(("fixed", "moving")):
        rows[0][role] = str(folder / f"{role}.nrrd")
        sitk.WriteImage(scans[number].image, rows[0][role])
        for row, truth, name in zip(rows, truths, ("spoiled", "clean"), strict=True):
            _with_truth(row, role, truth[number], folder / f"{name}_{role}")
    return rows


def outcome(found: dict[str, float], clean: dict[str, float]) -> str:
    """One of "right", "degraded" and "wrong", against what the clean pair reaches."""
    if "Dice" in found:
        loss = clean["Dice"] - found["Dice"]
        return "right" if loss <= 0.04 else "wrong" if loss > 0.12 else "degraded"
    error, usual = found["error, mm"], clean["error, mm"]
    return "right" if error <= 1.3 * usual + 0.3 else "wrong" if error > 3 * usual + 1 else "degraded"
