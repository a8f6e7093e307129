"""One run of a batch module in its own process, on hidden nodes and files that go when it is over."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import slicer

from gaussiandir.batch_names import parameter_name
from gaussiandir.errors import InputError
from gaussiandir.io.scratch import remove_abandoned, scratch_folder
from gaussiandir.scene.nodes import remove_whole
from gaussiandir.scene.scene_result import Node
from gaussiandir.scene.wording import in_panel_terms
from gaussiandir.settings import Defined

_QUIT_SECONDS = 5
_FOLDERS: dict[Path, ExitStack] = {}  # Those of the runs under way, each with what removes it.


class WorkerError(RuntimeError):
    """The worker's process ended without a result, and not because of its input."""


class BatchRun:
    """Starts at once. It owns `folder`, and the `nodes`, which are not in the scene yet."""

    task = "registration"
    wording: ClassVar[Mapping[str, str]] = {}
    _out: str | Path | None = None  # What it writes outside `folder`.

    def __init__(self, module: Any, folder: Path, nodes: Mapping[str, Node], values: Mapping[str, Any]) -> None:
        self.folder, self._nodes = folder, dict(nodes)
        _add_hidden(self._nodes)
        self._cli = slicer.cli.createNode(module, {**nodes, **values})
        self._cli.SaveWithSceneOff()
        self._cli.StartContinuousOutputUpdate()
        slicer.cli.run(module, self._cli, update_display=False)
        slicer.app.connect("aboutToQuit()", self._on_quit)

    @property
    def is_busy(self) -> bool:
        return bool(self._cli.IsBusy())

    @property
    def was_cancelled(self) -> bool:
        return bool(self._cli.GetStatus() == self._cli.Cancelled)

    @property
    def progress(self) -> float:
        return float(self._cli.GetProgress()) / 100

    @property
    def stage(self) -> str:
        stages = re.findall(r"^Stage: (.*?)\r?\n", self._cli.GetOutputText(), re.MULTILINE)
        return str(stages[-1]) if stages else "Starting"

    def stop(self) -> None:
        """Call this until the worker is idle: Slicer forgets a cancel that comes while it writes the inputs."""
        status = self._cli.GetStatus()
        if status in (self._cli.Scheduled, self._cli.Running):
            self._cli.Cancel()
        elif status == self._cli.Completing:
            # Outputs are read into nodes by ID, and after the scene closes those IDs may be the user's.
            logic = slicer.app.applicationLogic()
            while logic.GetReadDataQueueSize():
                logic.ProcessReadData()

    def check_completed(self) -> None:
        """Raises what went wrong, if anything did."""
        if self._cli.GetStatus() == self._cli.Completed:
            return
        error_text = self._cli.GetErrorText()
        if refusal := re.search(r"^error: (.+)", error_text, re.MULTILINE):
            raise InputError(in_panel_terms(refusal[1].strip(), self.wording))
        last_words = error_text.strip().rpartition("\n")[2]
        raise WorkerError(
            f"The {self.task} stopped unexpectedly, and {self.aftermath}. "
            + (
                f"Its last message was: {last_words}"
                if last_words
                else "It may have run out of memory: close other programs, or crop the volumes, and try again."
            )
        )

    @property
    def aftermath(self) -> str:
        """What a run that stops early leaves behind."""
        return "nothing was changed"

    def clean_up(self) -> None:
        for node in (self._cli, *self._nodes.values()):
            remove_whole(node)
        slicer.app.disconnect("aboutToQuit()", self._on_quit)
        self._remove_files()

    def _on_quit(self) -> None:
        """No event is processed after this, and the modules are unloaded already."""
        deadline = time.monotonic() + _QUIT_SECONDS
        while self._cli.GetStatus() in (self._cli.Scheduled, self._cli.Running, self._cli.Cancelling):
            self._cli.Cancel()
            time.sleep(0.02)
            if time.monotonic() > deadline:
                break
        self._remove_files()

    def _remove_files(self) -> None:
        """Slicer stops a worker by killing it, so its unfinished outputs are left to us."""
        _FOLDERS.pop(self.folder, ExitStack()).close()
        if self._out:
            out = Path(os.path.realpath(self._out))
            remove_abandoned(out)
            remove_abandoned(out.parent)


def setting_values(settings: Defined) -> dict[str, Any]:
    """Settings go as text, because Slicer would round a number."""
    return {parameter_name(name): str(value) for name, value in vars(settings).items() if value is not None}


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A folder for a run, to be filled in the block. It stays unless the block fails."""
    try:
        with ExitStack() as on_failure:
            yield (folder := on_failure.enter_context(scratch_folder(slicer.app.temporaryPath)))
            _FOLDERS[folder] = on_failure.pop_all()
    except OSError as error:
        raise InputError(
            f"Cannot write in Slicer's temporary folder: {error.strerror}. "
            "Free some space, or choose another folder in Application Settings > Modules."
        ) from error


def _add_hidden(nodes: dict[str, Node]) -> None:
    # Slicer draws a new point list, and makes it the one that the user's clicks go to.
    choice = slicer.app.applicationLogic().GetSelectionNode()
    active, kind = choice.GetActivePlaceNodeID(), choice.GetActivePlaceNodeClassName()
    for name, node in nodes.items():
        node.SetName(f"GaussianDIR {name}")
        node.HideFromEditorsOn()
        node.SaveWithSceneOff()
        slicer.mrmlScene.AddNode(node)
        if node.IsA("vtkMRMLMarkupsNode"):
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetVisibility(False)
            node.GetDisplayNode().SaveWithSceneOff()
    choice.SetReferenceActivePlaceNodeClassName(kind)
    choice.SetActivePlaceNodeID(active)
