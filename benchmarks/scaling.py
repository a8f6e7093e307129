"""Time and peak memory of the whole command on phantoms of growing size, and of its first run. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

SHAPES = (68, 256, 256), (136, 256, 256), (136, 512, 512)
CHEST_MM = 340, 400, 400


def write_phantom(shape: tuple[int, ...], folder: Path) -> None:
    import numpy as np

    from gaussiandir.geometry.grid import Grid
    from gaussiandir.io.images.image_files import write_image
    from gaussiandir.phantoms.chest import breathing_phantom

    phantom = breathing_phantom(Grid(shape, np.eye(3)[::-1] * np.divide(CHEST_MM, shape), np.zeros(3)))
    write_image(phantom.fixed, folder / "fixed.nii.gz")
    write_image(phantom.moving, folder / "moving.nii.gz")


def measure(name: str, folder: Path, *flags: str) -> None:
    command = [sys.executable, "-m", "gaussiandir", "register", "fixed.nii.gz", "moving.nii.gz", "--out", "result"]
    environment, start = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}, time.perf_counter()
    process = subprocess.Popen(
        [*command, "--overwrite", "--quiet", *flags], cwd=folder, env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The registration of {name} failed.")
    print(
        f"| {name} | {' '.join(flags)} | {time.perf_counter() - start:.1f} | {usage.ru_maxrss / 2**20:.2f} |",
        flush=True,
    )


def main() -> None:
    print("| voxels | flags | seconds | peak memory, GiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for shape in SHAPES:
            # In a process of its own, because a child's peak memory starts from its parent's.
            with get_context("spawn").Pool(1) as pool:
                pool.apply(write_phantom, (shape, Path(scratch)))
            name = "×".join(map(str, shape[::-1]))
            if shape == SHAPES[0]:
                measure(f"{name}, first run", Path(scratch), "--preset", "lung-ct")
            measure(name, Path(scratch), "--preset", "lung-ct")
        measure(name, Path(scratch))


if __name__ == "__main__":
    main()
