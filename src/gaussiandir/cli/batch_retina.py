"""The batch module for fundus photographs: registers two, or generates a pair to try."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from gaussiandir.cli import batch_process
from gaussiandir.cli.batch_progress import started, within
from gaussiandir.cli.batch_request import Request, parsed
from gaussiandir.cli.batch_retina_parameters import RETINA
from gaussiandir.errors import InputError
from gaussiandir.extras import retina_extra
from gaussiandir.io.result_members import RESULT_FILES, RETINA_MEMBERS
from gaussiandir.results.summary import report_rows
from gaussiandir.retina.settings import RetinaSettings

_STARTED, _REGISTERED = 0.02, 0.85


def main(arguments: Sequence[str] | None = None) -> int:
    return batch_process.exit_status(lambda: _execute(parsed(RETINA, arguments)), _extra(arguments))


def run() -> NoReturn:
    batch_process.run(main, _extra(None))


def _extra(arguments: Sequence[str] | None) -> str:
    with suppress(InputError):  # The run itself reports it.
        request = parsed(RETINA, arguments)
        return retina_extra(RetinaSettings().updated(request.changes).method, request.texts.get("model", ""))
    return "retina"


def _execute(request: Request) -> int:
    method = RetinaSettings().updated(request.changes).method
    folder = Path(request.texts["resultFolder"]) if "resultFolder" in request.texts else None
    _check_given(request, folder)
    extra = retina_extra(method, request.texts.get("model", ""))
    batch_process.check_packages(request, extra, f"The {method} method", needs_torch=method != "gaussian")
    whole = started()

    # These load Numba and OpenCV, which a mistake in the arguments need not wait for.
    import gaussiandir
    from gaussiandir.cli.batch_outputs import check_outputs
    from gaussiandir.cli.batch_retina_outputs import write_outputs, write_phantom
    from gaussiandir.io.atomic import check_writable_folder

    models: dict[str, Any] = {name: request.texts[name] for name in ("model", "matcher") if name in request.texts}
    kept = request.inputs | {f"the {name}": Path(source) for name, source in models.items()}
    members = *RESULT_FILES, *RETINA_MEMBERS
    check_outputs(replace(request, inputs=kept | {f"the result's {name}": folder / name for name in members if folder}))
    if "outputPhantom" in request.outputs:
        write_phantom(request, whole.part(0, 1, "Generating two photographs"))
        return 0
    if folder is not None:
        check_writable_folder(folder, overwrite=request.overwrite, owned=members, inputs=kept.values())
    fixed, moving = request.inputs["fixedVolume"], request.inputs["movingVolume"]
    progress = within(whole, _STARTED, _REGISTERED)
    result = gaussiandir.register_retina(fixed, moving, progress=progress, **(models | request.changes))
    write_outputs(request, result, folder, whole.part(_REGISTERED, 1, "Saving the results"))
    whole.part(1, 1, "Done")
    return batch_process.conclude(report_rows(result.report), result.status, result.warnings, kept=True)


def _check_given(request: Request, folder: Path | None) -> None:
    if "outputPhantom" in request.outputs:
        if request.inputs or folder or len(request.outputs) > 1:
            raise InputError("outputPhantom is made in place of a registration. Give it alone, or leave it out.")
    elif len(request.inputs) < 2:
        raise InputError("Give two photographs, as fixedVolume and movingVolume.")
    elif not request.outputs and folder is None:
        raise InputError("No output was chosen. Give at least one, such as resultFolder or outputTransform.")
