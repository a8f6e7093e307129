"""Whether a cleared brain gets the same atlas labels when it is turned or halved, and what small volumes cost."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from dense_scoring import print_table
from scipy.spatial.transform import Rotation

import gaussiandir

LARGEST, LEAST_MM3 = 20, 0.1
SMALL_PAIRS = (
    ("mouse-mri/mouse10", "mouse-mri/mouse15"),
    ("mouse-microscopy/allen_template", "mouse-microscopy/brainreg"),
    ("mouse-microscopy/lightsheet", "mouse-microscopy/allen_template"),
)


def turned(image: sitk.Image, seed: int) -> sitk.Image:
    image, turn = sitk.Image(image), Rotation.random(random_state=seed).as_matrix()
    image.SetDirection((turn @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    image.SetOrigin((5, -20, 9))
    return image


def variants(brain: sitk.Image) -> Iterator[tuple[str, sitk.Image, slice]]:
    """Each with the slices of the brain that it holds. They run from one side of the head to the other."""
    middle = brain.GetDepth() // 2
    yield "turned", turned(brain, 1), np.s_[:]
    yield "one hemisphere", brain[:, :, :middle], np.s_[:middle]
    yield "the other, turned", turned(brain[:, :, middle:], 2), np.s_[middle:]


def agreement(plain: np.ndarray, other: np.ndarray, voxel_mm3: float) -> dict[str, float]:
    names, numbers = np.unique([plain, other], return_inverse=True)
    first, second = numbers.reshape(2, -1)
    sizes, others, shared = (
        np.bincount(each, minlength=len(names))[1:] for each in (first, second, first[first == second])
    )
    dice = 2 * shared / (sizes + others)
    return {
        f"Dice, {LARGEST} largest": dice[np.argsort(-sizes)[:LARGEST]].mean(),
        f"Dice, all over {LEAST_MM3} mm³": dice[sizes * voxel_mm3 > LEAST_MM3].mean(),
        "same label": shared.sum() / sizes.sum(),
    }


def atlas_table(data: Path, threads: int, pictures: Path | None) -> dict[str, dict[str, float]]:
    brain, atlas, labels = (
        sitk.ReadImage(data / f"mouse-microscopy/{name}.nii.gz")
        for name in ("lightsheet", "allen_template", "allen_labels")
    )

    def carried(name: str, image: sitk.Image, atlas_is_fixed: bool) -> tuple[np.ndarray, str]:
        pair = (atlas, image) if atlas_is_fixed else (image, atlas)
        result = gaussiandir.register_dense(*pair, pictures and pictures / name, threads=threads, overwrite=True)
        to_atlas = (result.inverse() if atlas_is_fixed else result).transform
        return sitk.GetArrayFromImage(sitk.Resample(labels, image, to_atlas, sitk.sitkNearestNeighbor)), result.status

    rows = {}
    for role in ("moving", "fixed"):
        plain, status = carried(f"atlas {role}", brain, role == "fixed")
        rows[f"atlas {role}, plain: {status}"] = {}
        for variant, image, slices in variants(brain):
            found, status = carried(name := f"atlas {role}, {variant}", image, role == "fixed")
            rows[f"{name}: {status}"] = agreement(plain[slices], found, np.prod(brain.GetSpacing()))
    return rows


def seconds_of(command: str, pair: list[Path], threads: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-m", "gaussiandir", *command.split(), *pair, "--out", out, f"--threads={threads}"]
        start = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - start


def time_table(data: Path, threads: int) -> dict[str, dict[str, float]]:
    """The quickest of three whole commands, run in turn."""
    rows = {}
    for names in SMALL_PAIRS:
        pair, commands = [data / f"{name}.nii.gz" for name in names], ("register", "dense register")
        plain, dense = np.min([[seconds_of(each, pair, threads) for each in commands] for _ in range(3)], axis=0)
        rows[" and ".join(Path(name).name for name in names)] = {
            "register": plain,
            "dense": dense,
            "ratio": dense / plain,
        }
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mouse-microscopy and mouse-mri")
    parser.add_argument("--tables", nargs="+", choices=("atlas", "time"), default=("atlas", "time"))
    parser.add_argument("--out", type=Path, help="keep the atlas table's results, with their overlays, here")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if "atlas" in options.tables:
        print_table(atlas_table(options.data, options.threads, options.out))
    if "time" in options.tables:
        print_table(time_table(options.data, options.threads))


if __name__ == "__main__":
    main()
