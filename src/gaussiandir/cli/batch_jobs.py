"""The batch module through which Slicer's panels run reports, DICOM, sequences and cohorts.

A job is a folder. The panel puts the request and the nodes' files there, and finds the answer beside them.
"""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from gaussiandir.batch_names import JOB_ANSWER, JOB_REQUEST, JOB_VERSION
from gaussiandir.cli import batch_process
from gaussiandir.cli.batch_interface import Group, Interface, text_parameter
from gaussiandir.cli.batch_parameters import NOTICE
from gaussiandir.cli.batch_progress import started, within
from gaussiandir.cli.batch_request import parsed
from gaussiandir.errors import InputError, RegistrationWarning

_EXTRA = "workflows"
_USE = "Use the DICOM, 4D and Cohorts panel, or from a shell the gaussiandir command."
WORKFLOWS = Interface(
    "DIRWorkflowsCLI",
    "GaussianDIR Workflows Worker",
    f"Runs reports, DICOM jobs, sequences and cohorts for GaussianDIR's panels. {_USE} {NOTICE}",
    "--jobFolder PATH",
    (Group("Job", "Filled in by the panels.", (text_parameter("jobFolder", "Job folder", "Holds the request."),)),),
)


def main(arguments: Sequence[str] | None = None) -> int:
    return batch_process.exit_status(lambda: _execute(parsed(WORKFLOWS, arguments).texts.get("jobFolder", "")), _EXTRA)


def run() -> NoReturn:
    batch_process.run(main, _EXTRA)


def _execute(place: str) -> int:
    folder = Path(place).absolute()
    request = _request(folder)
    whole = started()

    from gaussiandir.cli.batch_job_work import JOBS  # It loads numpy, which may be a private one.

    with batch_process.temporary_files_in(folder), warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", RegistrationWarning)
        answer = JOBS[request["job"]](folder, within(whole, 0.02, 0.98), **request["arguments"])
    said = [str(each.message) for each in raised if each.category in (UserWarning, RegistrationWarning)]
    answer = {"status": "ok"} | answer | {"warnings": list(dict.fromkeys([*answer.get("warnings", ()), *said]))}
    (folder / JOB_ANSWER).write_text(json.dumps(answer), encoding="utf-8")
    whole.part(1, 1, "Loading the result")
    return 0


def _request(folder: Path) -> dict[str, Any]:
    try:
        request = dict(json.loads((folder / JOB_REQUEST).read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{folder} holds no job. {_USE}") from error
    if request.get("format_version") != JOB_VERSION:
        raise InputError("The panel and its batch module are of different versions. Restart Slicer, or reinstall.")
    return request
