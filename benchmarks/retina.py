"""A retinal method beside the SIFT baseline, on pairs as they are or spoilt; or on pairs that it should refuse."""

import argparse
import time
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from retina_sift import sift_map
from retina_spoiling import SPOILERS

from gaussiandir import NoReliableMatch, RegistrationWarning, Result
from gaussiandir.io.images.photographs import read_photograph
from gaussiandir.retina.benchmark.pairs import Pair, read_benchmark_pairs
from gaussiandir.retina.pipelines.alignment import Choice, load_pipeline
from gaussiandir.retina.register import register_photographs
from gaussiandir.retina.settings import RetinaSettings

Register = Callable[[np.ndarray, np.ndarray], Result]
SUCCESS = 12.5


def photographs(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    return read_photograph(pair.fixed, "photograph"), read_photograph(pair.moving, "photograph")


def attempt(register: Register, fixed: np.ndarray, moving: np.ndarray) -> Result | None:
    try:
        return register(fixed, moving)
    except NoReliableMatch:
        return None


def compare(register: Register, pairs: list[Pair], spoiler: str | None) -> None:
    rows, statuses = [], []
    for seed, pair in enumerate(pairs):
        (fixed, moving), targets = photographs(pair), pair.moving_points
        if spoiler:
            spoilt, targets = SPOILERS[spoiler](moving / np.float32(255), targets, np.random.default_rng(seed))
            moving = np.rint(255 * spoilt.clip(0, 1)).astype(np.uint8)
        started = time.perf_counter()
        baseline = sift_map(fixed, moving)
        between = time.perf_counter()
        result = attempt(register, fixed, moving)
        seconds = time.perf_counter() - between, between - started
        errors = [
            np.linalg.norm(carry(pair.fixed_points) - targets, axis=1).mean() if carry else np.inf
            for carry in (result and result.fixed_to_moving, baseline)
        ]
        rows.append([errors, seconds])
        statuses.append(result.status if result else "refused")
        print(f"{pair.name} {statuses[-1]} {errors[0]:.2f} px, SIFT {errors[1]:.2f} px", flush=True)
    for name, (errors, seconds) in zip(("ours", "SIFT"), np.transpose(rows), strict=True):
        print(
            f"{spoiler or 'as they are'}, {name}: mean {errors.mean():.2f} px, median {np.median(errors):.2f}, worst "
            f"{errors.max():.2f}, AUC {np.mean(errors[:, None] < np.arange(1, 26)):.3f}, "
            f"{np.sum(errors < SUCCESS)} of {len(errors)} under {SUCCESS}, {seconds.mean():.2f} s"
        )
    wrong = Counter(status for status, (errors, _) in zip(statuses, rows, strict=True) if errors[0] >= SUCCESS)
    print(f"statuses {dict(Counter(statuses))}; of those at {SUCCESS} px or more {dict(wrong)}")


def unrelated(register: Register, pairs: list[Pair]) -> None:
    """A mirror image passes for the fellow eye, and no mirrored retina is any real one."""
    outcomes: Counter[tuple[str, str]] = Counter()
    for pair, other in zip(pairs, pairs[1:] + pairs[:1], strict=True):
        fixed, moving = photographs(pair)
        left, right, part = fixed.copy(), fixed.copy(), fixed.shape[1] // 20
        left[:, 9 * part :], right[:, : 11 * part] = 0, 0
        trials = {
            "its mirror image": (fixed, cv2.flip(moving, 1)),
            "another pair's, mirrored": (fixed, cv2.flip(photographs(other)[1], 1)),
            "no overlap": (left, right),
        }
        for kind, both in trials.items():
            result = attempt(register, *both)
            outcomes[kind, result.status if result else "refused"] += 1
    for (kind, status), count in sorted(outcomes.items()):
        print(f"{kind}: {count} {status}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a pairs.csv, or the FIRE folder")
    parser.add_argument("--method", default="gaussian")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth pair")
    parser.add_argument("--spoil", nargs="+", choices=SPOILERS, default=[None], help="the moving photographs")
    parser.add_argument("--unrelated", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", RegistrationWarning)
    choice, pairs = Choice(RetinaSettings(method=options.method)), read_benchmark_pairs(options.pairs)[:: options.every]
    register = partial(register_photographs, load_pipeline(choice), choice)
    if options.unrelated:
        return unrelated(register, pairs)
    attempt(register, *photographs(pairs[0]))  # loads the compiled kernels
    for spoiler in options.spoil:
        compare(register, pairs, spoiler)


if __name__ == "__main__":
    main()
