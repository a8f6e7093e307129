"""One run of the workflows' batch module."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import slicer

from gaussiandir.batch_names import JOB_ANSWER, JOB_REQUEST, JOB_VERSION
from gaussiandir.errors import InputError
from gaussiandir.scene.batch_run import BatchRun, temporary_folder
from gaussiandir.scene.choices import PathLike, is_path, typed_path
from gaussiandir.scene.scene_result import Node
from gaussiandir.scene.wording import in_panel_terms

TASKS = {
    "listing": "listing of series",
    "loading": "loading of scans",
    "registration": "registration",
    "report": "quality report",
    "export": "DICOM export",
    "contours": "carrying of contours",
    "dose": "carrying of dose",
    "sequence": "registration of phases",
    "cohort": "cohort",
}
_WORDING = {
    r"; for `warp`, check --to": "",
    r"with --to fixed or --to moving": "under Carry to",
    r"with --structures-on fixed or --structures-on moving": "under Drawn on",
    r"--to\b": "Carry to",
    r"--structures-on\b": "Drawn on",
    r"with --add\b": "as Dose to add",
    r"--add\b": "Dose to add",
    r"Pass --reference (\S+)\.": r"Make \1 the reference phase.",
    r"There is no distrust map to save\. The inputs are not those .*": (
        "The run cannot be repeated: its volumes or masks have changed, or it is from a release that did not record "
        "masks. Untick Register again, or make a new result."
    ),
    r"Or leave --distrust-map out": "Or untick Register again, and give no swapped REG file",
    r"with --swapped": "as Swapped REG",
    r" If the slices of one image are frames, .*": "",
    r" Choose with --only\.": "",
    r"Choose the other structures with --only, or export": "Export",
    r"--weights\b": "the weights",
    r"Give the right one with --(fixed|moving)\b": "Register again",
    r"Name one, as in (.*)#1\.": r"Choose one of them.",
    r'Install with: pip install "gaussiandir\[(.+?)\]"': r"Use the gaussiandir command, with its \1 extra.",
}


@dataclass(frozen=True)
class Outcome:
    """`report` is what the workflow returns, and `nodes` are those that were added to the scene."""

    report: dict[str, Any]
    nodes: dict[str, Node] = field(default_factory=dict)
    page: Path | None = None


class Job(BatchRun):
    """`prepare` writes the nodes' files into the job's folder, and returns the workflow's arguments."""

    wording = _WORDING

    def __init__(self, name: str, prepare: Callable[[Path], Mapping[str, Any]]) -> None:
        self._name, self.task = name, TASKS[name]
        with temporary_folder() as folder:
            arguments = prepare(folder)
            request = {"format_version": JOB_VERSION, "job": name, "arguments": arguments}
            (folder / JOB_REQUEST).write_text(json.dumps(request, default=whole_path), encoding="utf-8")
        self._out = arguments.get("out")
        super().__init__(slicer.modules.dirworkflowscli, folder, {}, {"jobFolder": str(folder)})

    @property
    def aftermath(self) -> str:
        return "the same choices will complete it" if self._name == "cohort" else super().aftermath

    def answer(self) -> dict[str, Any]:
        """Raises what went wrong, if anything did."""
        self.check_completed()
        answer = json.loads((self.folder / JOB_ANSWER).read_text(encoding="utf-8"))
        return dict(answer, warnings=[in_panel_terms(text, _WORDING) for text in answer["warnings"]])


def whole_path(path: PathLike) -> str:
    if not is_path(path) or not str(path).strip():
        raise InputError(f"A file or a folder is wanted where {path!r} was given. Give its path.")
    return str(typed_path(str(path)))
