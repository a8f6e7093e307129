"""Registering two fundus photographs, from the files to the result, whose pictures are drawn when it is saved."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gaussiandir.compiled.kernels import limited_threads, on_compilation
from gaussiandir.errors import RegistrationWarning
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.photographs import PhotographSource, read_photograph, write_photograph
from gaussiandir.io.result_members import CHECKERBOARD, MATCHES_PICTURE, MOSAIC, RETINA_KIND
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback, Stopwatch
from gaussiandir.registration.assessment import versions
from gaussiandir.registration.inputs import described_scan
from gaussiandir.results import report as report_file
from gaussiandir.results.result import Result
from gaussiandir.retina.pictures import checkerboard, matches_picture, mosaic, shown
from gaussiandir.retina.pipelines.alignment import Choice, Matches, ModelSource, Pipeline, load_pipeline
from gaussiandir.retina.pipelines.photograph import Photograph
from gaussiandir.retina.pipelines.registration import pixel_grid, registered
from gaussiandir.retina.result import RetinaResult, folding, measuring_grid
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.retina.warp import as_volume, warped_pixels

_STEPS_ALONG_AN_EDGE = 8
_MOST_MARGIN = 1.5  # in sides of the fixed photograph; it bounds the memory for a close-up within a wide field


@contextmanager
def opencv_threads(count: int) -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(count)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


@dataclass(frozen=True, eq=False)
class Pictures:
    fixed: Photograph
    moving: Photograph
    fixed_to_moving: Transform
    matches: Matches

    @cached_property
    def footprint(self) -> np.ndarray:
        """The moving photograph's outline, in the fixed one's pixels."""
        corners = self.moving.outline
        along = np.linspace(corners, np.roll(corners, -1, axis=0), _STEPS_ALONG_AN_EDGE, endpoint=False, axis=1)
        mapped = self.fixed_to_moving.inverse().map_points(np.pad(along.reshape(-1, 2), [(0, 0), (0, 1)]))[:, :2]
        return mapped[np.isfinite(mapped).all(axis=1)]

    @cached_property
    def canvas(self) -> Grid:
        """The fixed photograph's grid, extended to hold the footprint."""
        last = np.array(self.fixed.shape[::-1]) - 1
        margin = _MOST_MARGIN * last.max()
        held = np.vstack([np.clip(self.footprint, -margin, last + margin), [0, 0], last]).round(3)
        low, high = np.floor(held.min(axis=0)), np.ceil(held.max(axis=0))
        return pixel_grid(self.fixed.shape).lattice((0, *low[::-1]), 1, (1, *(high - low + 1)[::-1]))

    @property
    def offset(self) -> np.ndarray:
        """The column and row of the mosaic at which the fixed photograph begins."""
        return -np.rint(self.canvas.origin[:2]).astype(int)

    def writers(self) -> dict[str, Callable[[Path], object]]:
        return {
            CHECKERBOARD: lambda path: write_photograph(self._checkerboard(), path),
            MOSAIC: lambda path: write_photograph(self._mosaic(), path),
            MATCHES_PICTURE: lambda path: write_photograph(self._matches(), path),
        }

    @cached_property
    def warped(self) -> np.ndarray:
        return warped_pixels(self.moving.pixels, pixel_grid(self.fixed.shape), self.fixed_to_moving)

    def _on_canvas(self, pixels: np.ndarray) -> np.ndarray:
        before = self.offset[::-1]
        after = self.canvas.shape[1:] - before - self.fixed.shape
        return np.pad(pixels, [*zip(before, after, strict=True), (0, 0)][: pixels.ndim])

    def _moving_on_canvas(self) -> np.ndarray:
        """Only the margins around the fixed frame are still to be warped."""
        whole = self._on_canvas(self.warped)
        (left, top), (right, bottom) = self.offset, self.offset + self.fixed.shape[::-1]
        for rows, columns in (np.s_[:top, 0:], np.s_[bottom:, 0:], np.s_[top:bottom, :left], np.s_[top:bottom, right:]):
            if (margin := whole[rows, columns]).size:
                grid = self.canvas.lattice((0, rows.start or 0, columns.start or 0), 1, (1, *margin.shape[:2]))
                margin[:] = warped_pixels(self.moving.pixels, grid, self.fixed_to_moving)
        return whole

    def _checkerboard(self) -> np.ndarray:
        return checkerboard(shown(self.fixed.pixels), shown(self.warped))

    def _mosaic(self) -> np.ndarray:
        fixed, moving = self._on_canvas(shown(self.fixed.pixels)), shown(self._moving_on_canvas())
        return mosaic(fixed, moving, self.fixed.outline + self.offset, self.footprint + self.offset)

    def _matches(self) -> np.ndarray:
        fixed, moving = shown(self.fixed.pixels), shown(self.moving.pixels)
        return matches_picture(fixed, moving, self.matches.fixed, self.matches.moving)


def register_retina(
    fixed: PhotographSource,
    moving: PhotographSource,
    *,
    method: str = "gaussian",
    model: ModelSource = None,
    matcher: ModelSource = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **changes: Any,
) -> Result:
    """Find the transform from `fixed` pixels to `moving` pixels of two fundus photographs; x is the column.

    Photographs are JPEG, PNG or TIFF files, arrays (grey or RGB) or SimpleITK images. `method` is "gaussian",
    "retinaregnet", "eyeliner" or "geoformer". `model` replaces that method's network, and `matcher` is SuperPoint with
    LightGlue for eyeliner. The other settings are `device`, `threads` and `seed`. Photographs that cannot be matched
    raise `NoReliableMatch`. Progress, cancelling, errors and warnings are as for `register`.
    """
    choice = Choice(RetinaSettings(method=method).updated(changes), model, matcher)
    return _register(lambda: load_pipeline(choice), choice, (fixed, moving), Stopwatch(progress, cancel), cancel)


def register_photographs(
    pipeline: Pipeline,
    choice: Choice,
    fixed: PhotographSource,
    moving: PhotographSource,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> Result:
    """As `register_retina`, with a pipeline that `load_pipeline(choice)` has loaded for many pairs."""
    return _register(lambda: pipeline, choice, (fixed, moving), Stopwatch(progress, cancel), cancel)


@contextmanager
def _computing(settings: RetinaSettings) -> Iterator[dict[str, Any]]:
    """Limit every library's threads, and yield what the report says about the computation."""
    with ExitStack() as stack:
        threads = stack.enter_context(limited_threads(settings.threads))
        if settings.threads:
            stack.enter_context(opencv_threads(threads))
        backend, device = "numba", "cpu"
        if settings.method != "gaussian":
            from gaussiandir.torch_device import chosen_device, torch_threads

            stack.enter_context(torch_threads(threads))
            backend, device = "torch", chosen_device(settings.device).type
        libraries = versions("numpy", "numba", "cv2", backend)
        yield {"backend": backend, "device": device, "threads": threads, "versions": libraries}


def _register(
    load: Callable[[], Pipeline],
    choice: Choice,
    sources: tuple[PhotographSource, PhotographSource],
    stopwatch: Stopwatch,
    cancel: CancelCallback | None,
) -> RetinaResult:
    whole = Progress(stopwatch, cancel)
    whole.part(0, 0, "Reading the photographs")
    fixed = Photograph(read_photograph(sources[0], "fixed photograph"))
    moving = Photograph(read_photograph(sources[1], "moving photograph"))
    grids = pixel_grid(fixed.shape), pixel_grid(moving.shape)
    whole.part(0, 0.05, "Loading the method")
    pipeline = load()
    with _computing(choice.settings) as computation, on_compilation(stopwatch.announce_compiling):
        matching, started = whole.part(0.05, 0.95, "Finding the vessels"), time.perf_counter()
        found = registered(pipeline, fixed, moving, matching)
        seconds, transform = time.perf_counter() - started, found.fixed_to_moving
        whole.part(0.95, 1, "Checking the result")
        pictures = Pictures(fixed, moving, transform, found.matches)
        geometry = {
            "jacobian": folding(transform, grids[0]),
            "largest_motion": transform.largest_motion(measuring_grid(transform, grids[0])),
            "mosaic": {"offset": pictures.offset.tolist()},
        }
        whole.part(1, 1, "Done")
    report = {
        "format_version": report_file.FORMAT_VERSION,
        "status": "doubtful" if found.cautions else "ok",
        "warnings": list(found.cautions),
        "kind": RETINA_KIND,
        "unit": "px",
        "method": choice.settings.method,
        "matches": len(found.matches),
        **found.measures,
        **geometry,
        "fixed": described_scan(sources[0], Volume(fixed.pixels[None], grids[0])),
        "moving": described_scan(sources[1], Volume(moving.pixels[None], grids[1])),
        "preset": None,
        "settings": asdict(choice.settings),
        "seed": choice.settings.seed,
        **computation,
        "timings": stopwatch.timings() | {"registration": round(seconds, 3)},
    }
    for message in found.cautions:
        warnings.warn(message, RegistrationWarning, stacklevel=3)
    return RetinaResult(
        transform,
        report,
        found.matches,
        lambda: as_volume(pictures.warped),
        lambda: as_volume(warped_pixels(fixed.pixels, grids[1], transform.inverse())),
        pictures.writers(),
    )
