"""The batch module that trains the dense network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from gaussiandir.cli import batch_dense_process as process
from gaussiandir.cli import batch_process, console
from gaussiandir.cli.batch_dense_parameters import TRAINING
from gaussiandir.cli.batch_progress import started
from gaussiandir.cli.batch_request import Request
from gaussiandir.errors import InputError
from gaussiandir.results.summary import training_rows


def main(arguments: Sequence[str] | None = None) -> int:
    return process.exit_status(TRAINING, arguments, _execute)


def run() -> NoReturn:
    batch_process.run(main, process.EXTRA)


def _execute(request: Request) -> int:
    if (model := request.outputs.get("outputModel")) is None:
        raise InputError("Give outputModel, the file for the trained network.")
    paths = [request.inputs["volume"]] if "volume" in request.inputs else []
    paths += _listed(request.inputs["volumeList"]) if "volumeList" in request.inputs else []
    process.check_packages(request)
    whole = started()

    from gaussiandir import train_dense
    from gaussiandir.cli.batch_outputs import check_outputs, write_together
    from gaussiandir.results.report import write_report

    check_outputs(request)
    notes = train_dense(
        [process.resumable(request, path, "training volume") for path in paths],
        model,
        fine_tune=request.texts.get("fineTune"),
        **process.common_arguments(request, whole),
    )
    last = notes["history"][-1]
    rest = replace(request, outputs={name: path for name, path in request.outputs.items() if path != model})
    returned = {"validationLoss": last["validation_loss"], "errorLeft": last["error_left"]}
    write_together(rest, {"outputReport": partial(write_report, notes)}, returned, process.saving(whole))
    whole.part(1, 1, "Done")
    console.show_rows(training_rows(notes))
    return 0


def _listed(file: Path) -> list[Path]:
    """A relative path starts from the list's folder. Windows copies a path with quotation marks around it."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise InputError(f"The volume list {file} cannot be read. Give UTF-8 text with one path a line.") from error
    return [file.parent / line.strip().strip('"') for line in lines if line.strip()]
