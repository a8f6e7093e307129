"""Landmark error in every phase of the POPI 4DCT, and the sequence's time against separate runs.

python benchmarks/sequence.py popi-4dct [--reference 10] [--repeats 3]

The folder holds one DICOM folder for each phase, and landmarks/PHASE.txt in LPS millimetres. Each run is a whole
command, and is scored through SimpleITK alone.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk


def seconds(*arguments: object) -> np.ndarray:
    """By the clock, and of CPU."""
    command = [sys.executable, "-m", "gaussiandir", *map(str, arguments), "--preset=lung-ct", "--overwrite", "--quiet"]
    clock, cpu = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return np.array([time.perf_counter() - clock, sum(os.times()[2:4]) - cpu])


def error(result: Path, fixed: np.ndarray, moving: np.ndarray) -> float:
    transform = sitk.ReadTransform(str(result / "transform.h5"))
    moved = np.array([transform.TransformPoint(point) for point in fixed.tolist()])
    return float(np.linalg.norm(moved - moving, axis=1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reference", default="10")
    parser.add_argument("--repeats", type=int, default=3, help="of the sequence, whose median time counts")
    options = parser.parse_args()
    folder, reference = options.folder, options.reference
    points = {file.stem: np.loadtxt(file) for file in sorted(folder.glob("landmarks/*.txt"))}
    others = [phase for phase in points if phase != reference]
    with TemporaryDirectory() as scratch:
        together, alone = Path(scratch, "sequence"), Path(scratch, "pair")
        seconds("register", folder / reference, folder / others[0], "--out", alone)  # compiles, if need be
        arguments = "sequence", folder, "--reference", reference, "--out", together
        sequence = np.median([seconds(*arguments) for _ in range(options.repeats)], axis=0)
        print("| Phase | Before, mm | `sequence` | `register` |\n|---|---|---|---|")
        times, rows = [], []
        for phase in others:
            times.append(seconds("register", folder / reference, folder / phase, "--out", alone))
            pair = points[reference], points[phase]
            before = np.linalg.norm(pair[0] - pair[1], axis=1).mean()
            rows.append([before, error(together / "phases" / phase, *pair), error(alone, *pair)])
            print(f"| {phase} |", *(f"{value:.2f} |" for value in rows[-1]), flush=True)
        print("| mean |", *(f"{value:.2f} |" for value in np.mean(rows, axis=0)), end="\n\n")
    for kind, whole, single in zip(("Clock", "CPU"), sequence, np.median(times, axis=0), strict=True):
        print(f"{kind}: {len(others)} phases take {whole:.1f} s, or {whole / single:.1f} runs of {single:.1f} s")


if __name__ == "__main__":
    main()
