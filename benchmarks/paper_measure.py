"""One registration, timed and scored as in the paper's tables."""

import time
import warnings
from collections.abc import Iterable, Iterator

import numpy as np
from cases import Pair
from paper_experiments import parameters_of_one
from paper_pruning import randomly_pruned

import gaussiandir
from gaussiandir.geometry.transform import Transform, jacobian_determinants, jacobian_summary
from gaussiandir.io.images.itk import image_of
from gaussiandir.results.landmarks import landmark_error, snap_to_voxels
from gaussiandir.results.overlap import label_overlap
from gaussiandir.results.warp import warped_volume
from gaussiandir.settings import Settings

ERROR, ROUNDED, DICE, FOLDED = "error, mm", "rounded, mm", "Dice", "folded, %"
CPU_TIME, ELAPSED_TIME = "fit, CPU s", "fit, elapsed s"
SPREAD = "SD over landmarks"

Scores = dict[str, float]


def accuracy(pair: Pair, transform: Transform) -> Scores:
    found: Scores = {}
    if pair.points:
        start, true = pair.points
        moved = transform.map_points(start)
        error = landmark_error(moved, true)
        found[ERROR] = error["mean"]
        if pair.native:
            error = landmark_error(snap_to_voxels(start, moved, pair.native), true)
            found[ROUNDED] = error["mean"]
        found[SPREAD] = error["std"]
    if pair.labels:
        fixed, moving = pair.labels
        shared = [label for label in np.intersect1d(fixed.array, moving.array).tolist() if label]
        overlap = label_overlap(fixed, warped_volume(moving, fixed.grid, transform, labels=True), labels=shared)
        found[DICE] = overlap["mean_dice"]
        found |= {f"label {label}": each["dice"] for label, each in overlap["labels"].items()}
    return found


class _FitClock:
    """Hears a registration's progress, and adds up the time spent in fitting."""

    def __init__(self, on_one_core: bool) -> None:
        # CPU time is steady on a busy machine, but says nothing about several threads or a GPU.
        self.name, self._now = (CPU_TIME, time.process_time) if on_one_core else (ELAPSED_TIME, time.perf_counter)
        self.seconds, self._since, self._fitting = 0.0, 0.0, False

    def __call__(self, _: float, stage: str) -> None:
        now = self._now()
        self.seconds += (now - self._since) * self._fitting
        self._since, self._fitting = now, stage.startswith("Fitting")


class Bench:
    def __init__(self) -> None:
        self._warm: set[tuple[str, ...]] = set()

    def measure(self, pair: Pair, settings: Settings, shares: Iterable[float]) -> Iterator[tuple[float, Scores]]:
        """One fit, and its scores after deleting each of these shares of its Gaussians."""
        images = image_of(pair.fixed), image_of(pair.moving)
        clock = _FitClock(settings.threads == 1 and settings.device == "cpu")
        with warnings.catch_warnings(action="ignore", category=gaussiandir.RegistrationWarning):
            if (code := (settings.backend, settings.device)) not in self._warm:  # compiling is not to be timed
                gaussiandir.register(*images, settings=settings, steps=2)
                self._warm.add(code)
            result = gaussiandir.register(*images, settings=settings, progress=clock)
        for share in shares:
            if share:
                transform, count = randomly_pruned(result, share)
                jacobian = jacobian_summary(jacobian_determinants(transform, pair.fixed.grid))
            else:
                transform, count = result.mapping.whole(), result.report["gaussians"]
                jacobian = result.report["jacobian"]
            size = {"Gaussians": count, "parameters": count * parameters_of_one(settings)}
            folded = {FOLDED: float(jacobian["folded_percent"])}
            yield share, accuracy(pair, transform) | folded | size | {clock.name: clock.seconds}
