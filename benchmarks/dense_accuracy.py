"""The true error of each refiner on brains that no network has seen, and the correlation on a real pair."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from dense_scale import apart
from dense_scoring import correlation_and_folds, print_table
from peers import Job, greedy, is_installed

import gaussiandir
from gaussiandir.dense.network.architectures import DenseDeformation
from gaussiandir.dense.network.model_file import encoded
from gaussiandir.dense.random_warp import RandomWarp, random_warp, tissue_mask
from gaussiandir.dense.settings import DenseSettings
from gaussiandir.dense.validate import middle_box, true_errors
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import open_image, read_image
from gaussiandir.io.images.itk import image_of

BRAINREG, ALLEN = "mouse-microscopy/brainreg.nii.gz", "mouse-microscopy/allen_template.nii.gz"
UNSEEN = BRAINREG, "mouse-mri/mouse1.nii.gz", "mouse-mri/mouse12.nii.gz"
TABLES = "small", "refiners", "real"


def cases(options: argparse.Namespace, motions: tuple[float, ...]) -> Iterator[tuple[str, Volume, Volume, RandomWarp]]:
    for number, name in enumerate(options.volumes):
        source = open_image(options.data / name, "brain")
        fixed = source.read(middle_box(source.grid.shape, options.most_voxels))
        cropped, tissue = " (middle)" * (fixed.grid.shape != source.grid.shape), tissue_mask(fixed)
        for voxels in motions:
            warp = random_warp(fixed.grid, tissue, voxels, seed=100 * number + round(10 * voxels))
            yield f"{Path(name).name.split('.')[0]}{cropped}, {voxels:g} voxels", fixed, warp.deformed(fixed), warp


def altered(volume: Volume) -> Volume:
    """As another acquisition might show it: a gamma of 0.7, shading of a quarter, and noise of 3% of its range."""
    values = np.clip(volume.array / np.percentile(volume.array, 99.5), 0, None) ** 0.7
    k, j, i = np.indices(values.shape, sparse=True)
    shading = 1 + 0.25 * np.sin(k / 23 + 1) * np.sin(j / 31 + 2) * np.sin(i / 27)
    noise = np.random.default_rng(0).normal(0, 0.03, values.shape)
    return Volume((1000 * (values * shading + noise)).astype(np.float32), volume.grid)


def with_summary(rows: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    columns = {column: [row[column] for row in rows.values()] for column in next(iter(rows.values()))}
    summaries = {"mean": np.mean, "most": max}
    return rows | {name: {column: of(values) for column, values in columns.items()} for name, of in summaries.items()}


def folded_voxels(result: gaussiandir.Result) -> int:
    return round(result.report["jacobian"]["folded_percent"] / 100 * np.prod(result.report["fixed"]["size"]))


def small_motion(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """An untrained network is plain least squares, so it shows what the learning adds."""
    with tempfile.NamedTemporaryFile() as untrained:
        Path(untrained.name).write_bytes(encoded(DenseDeformation(), {}))
        models = {"network": options.model, "VoxelMorph": options.baseline, "untrained": untrained.name}
        methods = {name: {"model": model} for name, model in models.items()}
        methods |= {f"{name}, one pass": {"model": model, "passes": 1} for name, model in models.items()}
        methods |= {"paper, one pass": {"model": "paper", "passes": 1}, "Gaussian tiles": {"model": "gaussian"}}
        return without_prealignment(options, {name: methods[name] for name in options.methods or methods})


def without_prealignment(options: argparse.Namespace, methods: dict[str, dict]) -> dict[str, dict[str, float]]:
    rows: dict[str, dict[str, float]] = {}
    for name, fixed, moving, warp in cases(options, (1, 2, 3)):
        before = warp.errors(warp.points).mean()
        for change, shown in (("", moving), (", altered", altered(moving))):
            for method, chosen in methods.items():
                if change and "passes" in chosen:
                    continue
                result = gaussiandir.register_dense(
                    image_of(fixed), image_of(shown), prealign="none", threads=options.threads, **chosen
                )
                left = warp.errors(result.fixed_to_moving(warp.points)).mean() / before
                rows.setdefault(name, {})[f"{method}{change}"] = float(100 * left)
        print(name, rows[name], file=sys.stderr)
    return with_summary(rows)


def refiners(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """On the whole of a brain that is larger than its small copy, with detail down to its voxels."""
    fixed, rows = read_image(options.data / BRAINREG, "brain"), {}
    warp = random_warp(fixed.grid, tissue_mask(fixed), 4)
    moving = altered(warp.deformed(fixed))
    for name, model in (("Gaussian tiles", "gaussian"), ("network", options.model)):
        start = time.process_time()
        result = gaussiandir.register_dense(image_of(fixed), image_of(moving), model=model, threads=options.threads)
        seconds, errors = time.process_time() - start, true_errors(warp, fixed, moving, result, DenseSettings())
        rows[name] = {f"{stage}, voxels": each["mean"] for stage, each in errors.items()}
        rows[name] |= {"folded voxels": folded_voxels(result), "CPU seconds": seconds}
    return rows


def run_greedy(pair: list[Path], threads: int) -> dict[str, float]:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # its own messages stay out of the table
    with tempfile.TemporaryDirectory() as scratch:
        transform, seconds = greedy(Job(*pair, Path(scratch), threads, lungs=False, affine=True))
    return correlation_and_folds(*pair, transform) | {"seconds": seconds}


def real_pair(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    pair, start = [options.data / ALLEN, options.data / BRAINREG], time.perf_counter()
    result = gaussiandir.register_dense(*pair, threads=options.threads)
    seconds = time.perf_counter() - start
    rows = {
        "pre-alignment alone, as reported": {"correlation": result.report["intensity"]["prealigned"]["correlation"]},
        "GaussianDIR": correlation_and_folds(*pair, result.transform) | {"seconds": seconds},
    }
    if not options.no_greedy and is_installed("greedy"):
        rows["greedy"] = apart(run_greedy, pair, options.threads)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mouse-microscopy and mouse-mri")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--volumes", nargs="+", default=UNSEEN, help="the brains to deform, within that folder")
    parser.add_argument("--most-voxels", type=float, default=128**3, help="of a larger brain, the middle is used")
    parser.add_argument("--model", default="dense", help="in place of the shipped network")
    parser.add_argument("--methods", nargs="+", help="only these columns of the first table")
    parser.add_argument("--baseline", default="voxelmorph", help="in place of the shipped baseline")
    parser.add_argument("--no-greedy", action="store_true")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    for table, measure, title in (
        ("small", small_motion, "Without a pre-alignment: % of the error left"),
        ("refiners", refiners, "After the pre-alignment: the mean error"),
        ("real", real_pair, "brainreg onto the Allen template"),
    ):
        if table in options.tables:
            print(title, end="\n\n")
            print_table(measure(options))


if __name__ == "__main__":
    main()
