"""The Gaussian batch module: one registration, from Slicer's CLI logic or from a shell."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import NoReturn

from gaussiandir.cli import batch_process
from gaussiandir.cli.batch_progress import started, within
from gaussiandir.cli.batch_request import Request, read_request
from gaussiandir.errors import InputError
from gaussiandir.extras import GET_TORCH
from gaussiandir.io.settings_file import configured
from gaussiandir.results import summary
from gaussiandir.settings import Settings

_STARTED, _REGISTERED = 0.02, 0.94


def main(arguments: Sequence[str] | None = None) -> int:
    return batch_process.exit_status(lambda: _execute(read_request(arguments)))


def run() -> NoReturn:
    batch_process.run(main)


def _execute(request: Request) -> int:
    inputs = request.inputs
    settings = inputs.get("settingsFile") or (None if request.preset else inputs.get("refineReport"))
    # A refinement bends even a result that was asked to be linear.
    changes = {"transform": "deformable", **request.changes} if "refineTransform" in inputs else request.changes
    _check_torch(request, configured(request.preset, settings, changes)[1])
    whole = started()

    # These load Numba, which a mistake in the arguments need not wait for.
    from gaussiandir.cli.batch_guidance import Guidance
    from gaussiandir.cli.batch_landmarks import Landmarks
    from gaussiandir.cli.batch_outputs import check_output_grids, check_outputs, write_outputs
    from gaussiandir.registration.register import register

    check_outputs(request)
    check_output_grids(request, {"fixed": inputs["fixedVolume"]})
    landmarks = Landmarks(inputs) if "fixedPoints" in inputs else None
    guidance = Guidance(inputs) if "fixedGuidance" in inputs else None
    if landmarks and guidance:
        landmarks.check_apart_from(guidance.entries)

    result = register(
        inputs["fixedVolume"],
        inputs["movingVolume"],
        preset=request.preset,
        settings=settings,
        fixed_mask=inputs.get("fixedMask"),
        moving_mask=inputs.get("movingMask"),
        initial_transform=inputs.get("initialTransform"),
        progress=within(whole, _STARTED, _REGISTERED),
        **(guidance.arguments if guidance else {}),
        **changes,
    )
    scores = landmarks.scores(result) if landmarks else {"warnings": result.warnings}
    keep = result.status != "failed" or request.keep_failed
    if keep:
        write_outputs(request, result, landmarks, scores, whole.part(_REGISTERED, 1, "Saving the results"))
        whole.part(1, 1, "Done")
    rows = [*summary.report_rows(result.report), *summary.score_rows(scores)]
    return batch_process.conclude(rows, result.status, scores["warnings"], kept=keep)


def _check_torch(request: Request, settings: Settings) -> None:
    """The engine's own advice, to install torch with pip, would replace Slicer's numpy."""
    from gaussiandir.gaussian.model import needs_rich_rows  # It loads numpy, which may be a private one.

    needs_torch = settings.backend not in ("auto", "numba") or settings.device == "cuda" or needs_rich_rows(settings)
    if request.is_in_slicer and needs_torch and find_spec("torch") is None:
        raise InputError(
            f"These settings need torch. {GET_TORCH}, or return the device, "
            "backend, shape and motion to their defaults."
        )
