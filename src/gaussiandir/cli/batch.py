"""The Slicer batch module: one registration, from Slicer's CLI logic or from a shell."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NoReturn

from gaussiandir.cli import console
from gaussiandir.cli.batch_progress import SlicerProgress
from gaussiandir.cli.batch_request import Request, read_request
from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.private_packages import WORKER_REQUIREMENTS, private_folder, use_private_packages
from gaussiandir.progress import Progress
from gaussiandir.quality import summary
from gaussiandir.settings import Settings
from gaussiandir.workflows.configure import configured

_STARTED, _REGISTERED = 0.02, 0.94


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RegistrationWarning)  # the summary shows them
            warnings.showwarning = lambda message, *_, **__: console.say(f"WARNING: {message}")
            return _execute(read_request(arguments))
    except InputError as error:
        _say_error(str(error))
    except ImportError as error:
        _say_error(f"A Python package is missing or broken ({error}). {_how_to_install()}")
    except MemoryError:
        _say_error("There is not enough memory. Close other programs, or crop the images.")
    except KeyboardInterrupt:
        console.say("Stopped.")
        return console.INTERRUPTED
    return console.BAD_INPUT


def run() -> NoReturn:
    """`main`, in a process of its own that is tuned as the `gaussiandir` command's is."""
    use_private_packages()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # what Slicer expects, even on Windows
    status = main()
    gc.freeze()
    sys.exit(status)


def _execute(request: Request) -> int:
    inputs = request.inputs
    settings = inputs.get("settingsFile") or (None if request.preset else inputs.get("refineReport"))
    _check_torch(request, configured(request.preset, settings, request.changes)[1])
    whole = Progress(SlicerProgress())
    whole.part(0, _STARTED, "Starting")

    # These load Numba, which a mistake in the arguments need not wait for.
    from gaussiandir.cli.batch_guidance import Guidance
    from gaussiandir.cli.batch_landmarks import Landmarks
    from gaussiandir.cli.batch_outputs import check_outputs, write_outputs
    from gaussiandir.workflows.register import register

    check_outputs(request)
    landmarks = Landmarks(inputs) if "fixedPoints" in inputs else None
    guidance = Guidance(inputs) if "fixedGuidance" in inputs else None
    if landmarks and guidance:
        landmarks.check_apart_from(guidance.entries)

    def advance(fraction: float, stage: str) -> None:
        if fraction < 1:
            whole.part(_STARTED + fraction * (_REGISTERED - _STARTED), _REGISTERED, stage)

    result = register(
        inputs["fixedVolume"],
        inputs["movingVolume"],
        preset=request.preset,
        settings=settings,
        fixed_mask=inputs.get("fixedMask"),
        moving_mask=inputs.get("movingMask"),
        initial_transform=inputs.get("initialTransform"),
        progress=advance,
        **(guidance.arguments if guidance else {}),
        **request.changes,
    )
    scores = landmarks.scores(result) if landmarks else {"warnings": result.warnings}
    keep = result.status != "failed" or request.keep_failed
    if keep:
        write_outputs(request, result, landmarks, scores, whole.part(_REGISTERED, 1, "Saving the results"))
        whole.part(1, 1, "Done")
    console.show_rows([*summary.report_rows(result.report), *summary.score_rows(scores)])
    console.show_warnings(result.status, scores["warnings"])
    if not keep:
        _say_error("The registration failed, so nothing was written. Set keepFailed to look at the result anyway.")
    return 0 if keep else console.DID_NOT_WORK


def _check_torch(request: Request, settings: Settings) -> None:
    """The engine's own advice, to install torch with pip, would replace Slicer's numpy."""
    from gaussiandir.gaussian.model import needs_rich_rows  # It loads numpy, which may be a private one.

    in_slicer = request.return_file is not None or "SLICER_HOME" in os.environ
    needs_torch = settings.backend not in ("auto", "numba") or settings.device == "cuda" or needs_rich_rows(settings)
    if in_slicer and needs_torch and find_spec("torch") is None:
        raise InputError(
            "These settings need torch. Add the PyTorch extension in Slicer's Extensions Manager and install torch "
            "in its PyTorch Utils module, or return the device, backend, shape and motion to their defaults."
        )


def _how_to_install() -> str:
    from_panel = "register once from the GaussianDIR panel, which offers to install what is needed"
    if (folder := private_folder()).is_dir():
        return f"Delete the folder {folder}, then {from_panel}."
    return f"In Slicer, {from_panel}. Elsewhere, use pip to install {', '.join(WORKER_REQUIREMENTS)}."


def _say_error(message: str) -> None:
    console.say("error: " + " ".join(message.splitlines()))
