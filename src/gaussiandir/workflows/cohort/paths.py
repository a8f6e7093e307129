"""Keeping the scans' paths out of a cohort's files, and in the private record of the user who runs it."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gaussiandir.io.input_paths import ID, WITHHELD, remember, withheld
from gaussiandir.io.manifest import split_part
from gaussiandir.io.report import ROLES
from gaussiandir.io.result_members import PREVIEW, REPORT
from gaussiandir.workflows.cohort.sources import files_of
from gaussiandir.workflows.inputs import path_of


def remember_inputs(result: Path, inputs: Mapping[str, Path]) -> None:
    """Let later commands find a result's scans. The worker that saved it may have been on another machine."""
    paths = {
        role: {key: path_of(inputs[name]) for key, name in (("path", role), ("mask", f"{role}_mask")) if name in inputs}
        for role in ROLES
    }
    for report in (result / REPORT, result / PREVIEW / REPORT):
        with suppress(OSError, ValueError, KeyError, TypeError):  # One that has its paths has no id.
            remember(json.loads(report.read_bytes())[ID], paths)


def message_without_paths(message: str, sources: Sequence[Path], places: Sequence[Path], out: Path) -> str:
    """Without a row's `sources` or the run's other `places`. A file that is named alone may name the patient too."""
    paths = list(places)
    for source in sources:
        if windows := re.search(r"(?<=/)[A-Za-z]:.*|^//.*", source.as_posix()):  # It is quoted as it was written.
            message = re.sub(r"[\\/]+".join(map(re.escape, windows[0].split("/"))), WITHHELD, message)
        if "\0" in str(source):  # No system call takes it.
            message = message.replace(str(source), WITHHELD)
            continue
        stored = split_part(source)[0]
        named = [source, stored]
        with suppress(OSError, ValueError):
            named += [file for _, file in files_of(stored, out) if not file.name.isdigit() and file.name in message]
        paths += [form for file in named for form in (file, Path(os.path.normpath(file)), Path(file.name))]
    return withheld(message, paths)
