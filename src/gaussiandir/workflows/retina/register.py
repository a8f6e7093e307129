"""Registering two fundus photographs, from the files to the result."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from gaussiandir.compiled.kernels import limited_threads, on_compilation
from gaussiandir.errors import RegistrationWarning
from gaussiandir.geometry.grid import Volume
from gaussiandir.io import report as report_file
from gaussiandir.io.photographs import PhotographSource, read_photograph
from gaussiandir.io.result_members import RETINA_KIND
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.retina.alignment import Pipeline
from gaussiandir.retina.photograph import Photograph
from gaussiandir.retina.pipelines import Choice, ModelSource, load_pipeline
from gaussiandir.retina.registration import pixel_grid, registered
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.workflows.assessment import versions
from gaussiandir.workflows.inputs import described_scan
from gaussiandir.workflows.result import Result
from gaussiandir.workflows.retina.pictures import Pictures
from gaussiandir.workflows.retina.result import RetinaResult, folding, measuring_grid
from gaussiandir.workflows.retina.threads import opencv_threads
from gaussiandir.workflows.retina.warp import as_volume, warped_pixels
from gaussiandir.workflows.stopwatch import Stopwatch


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
            from gaussiandir.dense.device import chosen_device, torch_threads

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
