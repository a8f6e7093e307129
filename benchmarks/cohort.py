"""Memory and processor use of `run_cohort` over many tiny pairs, where any leak would stand out."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import SimpleITK as sitk
from scipy import ndimage

import gaussiandir

SHAPE = 20, 28, 32
BRIEF = {"steps": 40, "coarse_steps": 20, "batch_size": 2048, "prealign": "none"}


def write_cohort(folder: Path, count: int) -> Path:
    """Each pair is a texture of its own and a shifted copy, with landmarks."""
    lines = ["name,fixed,moving,fixed_points,moving_points"]
    for index in range(count):
        random = np.random.default_rng(index)
        texture, shift = ndimage.gaussian_filter(random.normal(size=SHAPE), 2), random.uniform(-1, 1, 3)
        points = random.uniform(0.3, 0.7, (10, 3)) * SHAPE
        for role, moved in (("f", 0 * shift), ("m", shift)):
            voxels = ndimage.shift(texture, moved, mode="nearest").astype(np.float32)
            sitk.WriteImage(sitk.GetImageFromArray(voxels), folder / f"{role}{index}.nrrd")
            table = (points + moved)[:, ::-1]
            np.savetxt(folder / f"{role}{index}.csv", table, delimiter=",", header="x,y,z", comments="")
        lines.append(f"pair{index},f{index}.nrrd,m{index}.nrrd,f{index}.csv,m{index}.csv")
    (folder / "pairs.csv").write_text("\n".join(lines))
    return folder / "pairs.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200)
    count, caller = parser.parse_args().pairs, psutil.Process()
    marks = sorted({count // 10, count // 4, count // 2, count})

    def note(fraction: float, _: str) -> None:
        if marks and round(fraction * count) >= marks[0] and (workers := caller.children()):
            own, *others = (process.memory_info().rss / 2**20 for process in (caller, *workers))
            cores = max(sum(each.cpu_times()[:2]) / (time.time() - each.create_time()) for each in workers)
            print(f"| {marks.pop(0)} | {own:.0f} | {', '.join(f'{size:.0f}' for size in others)} | {cores:.2f} |")

    with tempfile.TemporaryDirectory() as scratch:
        manifest, out = write_cohort(Path(scratch), count), Path(scratch, "out")
        print("| Pairs done | Caller, MiB | Each worker, MiB | Cores that the busiest has used |\n|---|---|---|---|")
        summary = gaussiandir.run_cohort(manifest, out, progress=note, **BRIEF)
        error = np.mean([row["landmark_error"] for row in summary["pairs"]])
        print(f"\n{summary['counts']}, mean error {error:.2f} mm, threads a worker: {summary['threads']}")
        start = time.process_time()
        kept = gaussiandir.run_cohort(manifest, out, **BRIEF)["this_run"]["kept"]
        print(f"Running it again kept {kept} pairs in {time.process_time() - start:.1f} s of processor time.")


if __name__ == "__main__":
    main()
