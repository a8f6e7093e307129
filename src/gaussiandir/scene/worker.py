"""One run of the batch module in its own process, on hidden nodes and files that go when it is over."""

import json
import re
import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import slicer

from gaussiandir.errors import InputError
from gaussiandir.io.control_points import ControlPoints, read_control_points
from gaussiandir.io.report import read_report, write_report
from gaussiandir.io.settings_file import FORMAT_VERSION
from gaussiandir.scene.inputs import displayed_inputs
from gaussiandir.scene.nodes import remove_whole
from gaussiandir.scene.scene_result import Node, SceneResult
from gaussiandir.scene.selection import Selection
from gaussiandir.settings import Settings, preset_names

_OUTPUT_PARAMETERS = {"warped": "outputVolume", "jacobian": "outputJacobian", "magnitude": "outputMagnitude"}
_SETTINGS, _REPORT, _GAUSSIANS = "settings.json", "report.json", "gaussians.npz"
_EARLIER_REPORT = "earlier.json"


class WorkerError(RuntimeError):
    """The process that registers ended without a result, and not because of its input."""


@dataclass(frozen=True)
class Products:
    """What a finished worker made. The nodes are its hidden ones."""

    transform: Node
    volumes: dict[str, Node]
    report: dict[str, Any]
    gaussians: ControlPoints


class Worker:
    def __init__(self, selection: Selection, settings: Settings, refined: SceneResult | None = None) -> None:
        self._transform = slicer.vtkMRMLTransformNode()
        self._volumes = {name: slicer.vtkMRMLScalarVolumeNode() for name in selection.outputs}
        self._nodes = displayed_inputs(selection, refined) | {"outputTransform": self._transform}
        self._nodes |= {_OUTPUT_PARAMETERS[name]: node for name, node in self._volumes.items()}
        self._folder = _folder_with_settings(selection.preset, settings, refined)
        _add_hidden(self._nodes)
        files = {"settingsFile": _SETTINGS, "outputReport": _REPORT, "outputGaussians": _GAUSSIANS}
        if refined is not None:
            files["refineReport"] = _EARLIER_REPORT
        parameters = self._nodes | {name: str(self._folder / file) for name, file in files.items()}
        module = slicer.modules.gaussiandircli
        self._cli = slicer.cli.createNode(module, parameters | {"keepFailed": True})
        self._cli.SaveWithSceneOff()
        self._cli.StartContinuousOutputUpdate()
        slicer.cli.run(module, self._cli, update_display=False)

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

    def products(self) -> Products:
        """Raises what went wrong, if anything did."""
        if self._cli.GetStatus() != self._cli.Completed:
            raise _failure(self._cli.GetErrorText())
        if self._transform.IsLinear() or any(node.GetImageData() is None for node in self._volumes.values()):
            raise WorkerError("Slicer could not read the result. Check the free space in its temporary folder.")
        report, gaussians = read_report(self._folder / _REPORT), read_control_points(self._folder / _GAUSSIANS)
        return Products(self._transform, self._volumes, report, gaussians)

    def clean_up(self) -> None:
        for node in (self._cli, *self._nodes.values()):
            remove_whole(node)
        shutil.rmtree(self._folder, ignore_errors=True)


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


def _folder_with_settings(preset: str | None, settings: Settings, refined: SceneResult | None) -> Path:
    # The worker knows only the built-in presets, and needs the name only for its report.
    entries = {"format_version": FORMAT_VERSION, "preset": preset if preset in preset_names() else None}
    try:
        folder = Path(tempfile.mkdtemp(prefix="GaussianDIR-", dir=slicer.app.temporaryPath))
        (folder / _SETTINGS).write_text(json.dumps(entries | asdict(settings)), encoding="utf-8")
        if refined is not None:
            write_report(refined.report, folder / _EARLIER_REPORT)
    except OSError as error:
        raise InputError(
            f"Cannot write in Slicer's temporary folder: {error.strerror}. "
            "Free some space, or choose another folder in Application Settings > Modules."
        ) from error
    return folder


def _failure(error_text: str) -> Exception:
    if refusal := re.search(r"^error: (.+)", error_text, re.MULTILINE):
        return InputError(refusal[1].strip())
    last_words = error_text.strip().rpartition("\n")[2]
    return WorkerError(
        "The registration stopped unexpectedly, and nothing was changed. "
        + (
            f"Its last message was: {last_words}"
            if last_words
            else "It may have run out of memory: close other programs, or crop the volumes, and try again."
        )
    )
