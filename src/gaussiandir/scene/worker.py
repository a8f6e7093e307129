"""One run of a batch module that registers, and of the Gaussian one in particular."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from gaussiandir.io.settings_file import FORMAT_VERSION
from gaussiandir.results.control_points import ControlPoints, read_control_points
from gaussiandir.results.report import read_report
from gaussiandir.scene.batch_run import BatchRun, WorkerError, temporary_folder
from gaussiandir.scene.checksums import checksums_of
from gaussiandir.scene.inputs import displayed_inputs
from gaussiandir.scene.scene_result import Node, SceneResult, is_as_reported
from gaussiandir.scene.selection import Selection
from gaussiandir.settings import Settings, preset_names

__all__ = ["Products", "RegistrationWorker", "Worker", "WorkerError"]

_OUTPUT_PARAMETERS = {"warped": "outputVolume", "jacobian": "outputJacobian", "magnitude": "outputMagnitude"}
_SETTINGS, _REPORT, _GAUSSIANS = "settings.json", "report.json", "gaussians.npz"
_EARLIER_REPORT = "earlier.json"


@dataclass(frozen=True)
class Products:
    """What a finished worker made. The nodes are its hidden ones."""

    transform: Node
    volumes: dict[str, Node]
    report: dict[str, Any]
    gaussians: ControlPoints | None
    matches: np.ndarray | None = None
    checksums: Mapping[str, int | None] | None = None


class RegistrationWorker(BatchRun):
    """Adds the outputs that every method has to the `nodes` and `values` that are its own."""

    _volume_class = "vtkMRMLScalarVolumeNode"
    _checksums: Mapping[str, int | None] | None = None  # From the start, as the scene may change meanwhile.

    def __init__(
        self, module: Any, folder: Path, nodes: Mapping[str, Node], values: Mapping[str, Any], outputs: Iterable[str]
    ) -> None:
        self._transform = slicer.vtkMRMLTransformNode()
        self._volumes = {name: getattr(slicer, self._volume_class)() for name in outputs}
        nodes = {**nodes, "outputTransform": self._transform}
        nodes |= {_OUTPUT_PARAMETERS[name]: node for name, node in self._volumes.items()}
        super().__init__(module, folder, nodes, {**values, "outputReport": str(folder / _REPORT)})

    def products(self) -> Products:
        """Raises what went wrong, if anything did."""
        self.check_completed()
        unread = WorkerError("Slicer could not read the result. Check the free space in its temporary folder.")
        if not (self.folder / _REPORT).is_file() or any(node.GetImageData() is None for node in self._volumes.values()):
            raise unread
        if not is_as_reported(self._transform, report := read_report(self.folder / _REPORT)):
            raise unread
        return Products(self._transform, self._volumes, report, self._gaussians(), checksums=self._checksums)

    def _gaussians(self) -> ControlPoints | None:
        return None


class Worker(RegistrationWorker):
    def __init__(self, selection: Selection, settings: Settings, refined: SceneResult | None = None) -> None:
        nodes, self._checksums = displayed_inputs(selection, refined), checksums_of(selection)
        files = {"settingsFile": _SETTINGS, "outputGaussians": _GAUSSIANS}
        # The worker knows only the built-in presets, and needs the name only for its report.
        preset = selection.preset if selection.preset in preset_names() else None
        with temporary_folder() as folder:
            entries = {"format_version": FORMAT_VERSION, "preset": preset} | asdict(settings)
            (folder / _SETTINGS).write_text(json.dumps(entries), encoding="utf-8")
            if refined is not None:
                (folder / _EARLIER_REPORT).write_text(json.dumps(refined.report), encoding="utf-8")
                files["refineReport"] = _EARLIER_REPORT
        values = {name: str(folder / file) for name, file in files.items()} | {"keepFailed": True}
        super().__init__(slicer.modules.gaussiandircli, folder, nodes, values, selection.outputs)

    def _gaussians(self) -> ControlPoints:
        return read_control_points(self.folder / _GAUSSIANS)
