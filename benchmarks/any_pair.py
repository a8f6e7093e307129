"""Register every data set with no flags and no masks, and print one table of accuracy, verdicts and speed."""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import spoiling
from compare import read_pairs
from peers import Job, greedy
from scoring import drift, overlap_and_landmarks, scores

import gaussiandir

# How greedy is run on each set.
SETS = {
    "ct-cbct": {"affine": True, "rigid": True},
    "ct-mr": {"affine": True, "rigid": True, "two_contrasts": True},
    "lung": {"lungs": True},
    "lung-followup": {"affine": True},
    "cardiac": {},
    "brain-tissue": {"affine": True},
    "brain-mri": {},
    "mouse-mri": {"affine": True},
    "hippocampus": {"affine": True},
    "pelvis-ct": {"affine": True},
}
SPOILED = {"lung": spoiling.KINDS, "mouse-mri": spoiling.KINDS, "cardiac": spoiling.INTENSITIES}
_SHOWN = "Dice", "error, mm", "drift, mm", "volume change, %"


@dataclass(frozen=True)
class Run:
    transform: sitk.Transform
    status: str
    seconds: float


def ours(fixed: str | Path, moving: str | Path, *flags: str) -> Run:
    """The whole command, from starting Python to the last file."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "gaussiandir", "register", fixed, moving, "--out", out, "--quiet", *flags]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode not in (0, 3):
            sys.exit(f"GaussianDIR could not register {fixed}: {done.stderr}")
        status = json.loads(Path(out, "report.json").read_text("utf-8"))["status"]
        return Run(sitk.ReadTransform(Path(out, "transform.h5")), status, seconds)


def _greedy_seconds(pair: dict[str, str], options: dict[str, bool]) -> float:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with tempfile.TemporaryDirectory() as scratch:
        paths = Path(pair["fixed"]), Path(pair["moving"]), Path(scratch)
        return greedy(Job(*paths, os.cpu_count() or 1, **{"lungs": False, "affine": False} | options))[1]


def _counted(words: Counter[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in words.most_common())


def set_row(folder: Path, timed: int) -> list[str]:
    pairs, runs, rows = read_pairs(folder / "pairs.csv"), {}, []
    ours(pairs[0]["fixed"], pairs[0]["moving"])  # compiles the kernels that only this set needs
    for pair in pairs:
        runs[pair["name"]] = run = ours(pair["fixed"], pair["moving"])
        rows.append(scores(pair, run.transform, ct=False))
        if "twin" in pair:
            rows[-1]["drift, mm"] = drift(pair, run.transform, runs[pair["twin"]].transform)
        print(
            pair["name"],
            run.status,
            f"{run.seconds:.2f} s",
            {k: round(float(v), 3) for k, v in rows[-1].items()},
            file=sys.stderr,
        )
    figures = [f"{key} {np.mean(found):.3f}" for key in _SHOWN if (found := [row[key] for row in rows if key in row])]
    ratio = ""
    if timed:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            theirs = sum(process.submit(_greedy_seconds, pair, SETS[folder.name]).result() for pair in pairs[:timed])
        ratio = f"{theirs / sum(runs[pair['name']].seconds for pair in pairs[:timed]):.1f}×"
    verdicts, folded = Counter(run.status for run in runs.values()), sum(row["folded, %"] > 0 for row in rows)
    seconds = np.mean([run.seconds for run in runs.values()])
    return [folder.name, "; ".join(figures), _counted(verdicts), str(folded), f"{seconds:.1f}", ratio]


def fusion_row(archive: Path) -> list[str]:
    """A phantom's CT against its MR, and the rigid registration that comes with them."""
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive) as files:
        files.extractall(scratch, filter="data")
        ct, mr = (Path(scratch, "ihe-fusion", name) for name in ("CT", "MR"))
        run = ours(ct, mr, "--transform", "rigid")
        truth = gaussiandir.load(ct.parent / "REG" / "REG2CTMR.dcm", fixed=ct, moving=mr)
        image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(ct)))[::8, ::8, ::8]
        inside = np.argwhere(sitk.GetArrayViewFromImage(image) > -500)[:, ::-1]
        points = [image.TransformIndexToPhysicalPoint(index) for index in inside.tolist()]
        misses = [run.transform.TransformPoint(point) for point in points] - truth.fixed_to_moving(points)
    error = f"error, mm {np.linalg.norm(misses, axis=1).mean():.3f}"
    return ["ihe-fusion, rigid", error, f"1 {run.status}", "0", f"{run.seconds:.1f}", ""]


def _spoiled_runs(folder: Path, count: int, seed: int) -> Iterator[tuple[str, str, Run]]:
    random = np.random.default_rng(seed)
    for pair in read_pairs(folder / "pairs.csv")[:count]:
        clean = ours(pair["fixed"], pair["moving"])
        for kind in SPOILED[folder.name]:
            with tempfile.TemporaryDirectory() as scratch:
                case, source = spoiling.spoiled(pair, kind, random, Path(scratch))
                run = ours(case["fixed"], case["moving"])
                found = overlap_and_landmarks(case, run.transform), overlap_and_landmarks(source, clean.transform)
            print(case["name"], run.status, outcome := spoiling.outcome(*found), *found, file=sys.stderr)
            yield kind, outcome, run


def spoiled_rows(data: Path, count: int, seed: int) -> Iterator[list[str]]:
    """No transform is right for a mirrored scan, so those are counted apart."""
    runs = [each for name in SPOILED for each in _spoiled_runs(data / name, count, seed)]
    for title, is_mirrored in (("spoiled", False), ("mirrored", True)):
        own = [(outcome, run) for kind, outcome, run in runs if (kind == "mirrored") == is_mirrored]
        outcomes, verdicts = Counter(outcome for outcome, _ in own), Counter(f"{o} and {r.status}" for o, r in own)
        yield [title, _counted(outcomes), _counted(verdicts), "", f"{np.mean([r.seconds for _, r in own]):.1f}", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds one folder for each set")
    everything = [*SETS, "ihe-fusion", "spoiled"]
    parser.add_argument("--sets", nargs="+", choices=everything, default=everything)
    parser.add_argument("--greedy", type=int, default=0, metavar="N", help="time greedy on each set's first N pairs")
    parser.add_argument("--spoil", type=int, default=2, metavar="N", help="spoil each set's first N pairs")
    parser.add_argument("--seed", type=int, default=0, help="of the spoiling")
    options = parser.parse_args()

    def show(cells: list[str]) -> None:
        print("|", " | ".join(cells), "|", flush=True)

    show(["Data", "Accuracy", "Verdicts", "Folded", "Seconds", "greedy against ours"])
    show(["---"] * 6)
    for name in options.sets:
        if name == "spoiled":
            for row in spoiled_rows(options.data, options.spoil, options.seed):
                show(row)
        elif name == "ihe-fusion":
            show(fusion_row(options.data / "dicom" / "ihe-fusion.tar.xz"))
        else:
            show(set_row(options.data / name, options.greedy))


if __name__ == "__main__":
    main()
