"""Runs of the dense network's batch modules."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import slicer

from gaussiandir.batch_names import parameter_name
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.results.report import ROLES
from gaussiandir.scene.batch_run import BatchRun, WorkerError, setting_values, temporary_folder
from gaussiandir.scene.checksums import checksums_of
from gaussiandir.scene.choices import optional_path, typed_path
from gaussiandir.scene.dense.selection import CREDENTIALS, DenseSelection, TrainingSelection, model_argument
from gaussiandir.scene.dense.wording import DENSE_WORDING
from gaussiandir.scene.inputs import displayed_inputs
from gaussiandir.scene.node_files import write_volume
from gaussiandir.scene.nodes import to_world
from gaussiandir.scene.outputs import publish, published_volume
from gaussiandir.scene.scene_result import SceneResult
from gaussiandir.scene.selection import Selection
from gaussiandir.scene.worker import RegistrationWorker
from gaussiandir.settings import Defined

_VOLUME_LIST, _NOTES = "volumes.txt", "notes.json"


class DenseWorker(RegistrationWorker):
    """Registers the `selection`, or without one opens the result in `out`."""

    wording = DENSE_WORDING

    def __init__(self, selection: DenseSelection | None, out: Path | None, outputs: Iterable[str]) -> None:
        self._out, self._is_opening = out, selection is None
        self._pair = Selection() if selection is None else selection.pair
        self._checksums = checksums_of(self._pair)
        # Volumes that are not in the scene come back with the result, on its level.
        self._viewed = {} if self._pair.nodes else {role: slicer.vtkMRMLScalarVolumeNode() for role in ROLES}
        nodes = {f"output{role.capitalize()}": node for role, node in self._viewed.items()}
        values: dict[str, Any] = {"resultFolder": str(out or ""), "keepFailed": True}
        if selection is not None:
            values |= _common_values(selection, DenseSettings)
            values |= {"model": model_argument(selection.model), "scheduler": selection.scheduler.strip()}
            for name in CREDENTIALS if values["scheduler"] else ():
                values[parameter_name(name)] = str(optional_path(getattr(selection, name)) or "")
            if selection.from_disk:
                values |= {f"{role}Path": str(typed_path(getattr(selection, f"{role}_path"))) for role in ROLES}
                values["voxelSize"] = selection.voxel_size.strip()
        with temporary_folder() as folder:
            nodes = nodes or displayed_inputs(self._pair)
            values["temporaryFolder"] = str(folder)
        super().__init__(slicer.modules.densedeformcli, folder, nodes, values, outputs)

    @property
    def aftermath(self) -> str:
        is_kept = self._out is not None and not self._is_opening
        return "the same choices will resume it from its result folder" if is_kept else super().aftermath

    def published(self) -> SceneResult:
        products = self.products()
        report = products.report
        products = replace(products, report=report | {"folder": self._out and str(self._out)})
        if not self._viewed:
            return publish(products, self._pair)
        names = {role: Path(report[role].get("path") or role.capitalize()).name.split(".")[0] or role for role in ROLES}
        volumes = {
            role: published_volume(node, names[role] + " reduced" * bool(report.get("preview")))
            for role, node in self._viewed.items()
            if node.GetImageData() is not None
        }
        return publish(products, Selection(**volumes), name="{moving} to {fixed}".format_map(names))


@dataclass(frozen=True)
class TrainedModel:
    """`report` holds the settings, and under "history" the losses at each validation."""

    path: Path
    report: dict[str, Any]


class TrainingWorker(BatchRun):
    task = "training"
    wording = DENSE_WORDING

    def __init__(self, selection: TrainingSelection) -> None:
        self._model = self._out = typed_path(selection.out)
        # A batch module takes a fixed number of nodes, so these go as files.
        with temporary_folder() as folder:
            paths = [
                write_volume(volume, to_world(volume), folder / f"{number}.nrrd")
                for number, volume in enumerate(selection.volumes)
            ]
            paths += map(typed_path, selection.paths)
            (folder / _VOLUME_LIST).write_text("".join(f"{path}\n" for path in paths), encoding="utf-8")
        files = {"volumeList": folder / _VOLUME_LIST, "outputModel": self._model, "outputReport": folder / _NOTES}
        values = _common_values(selection, TrainingSettings) | {name: str(path) for name, path in files.items()}
        values |= {"temporaryFolder": str(folder), "voxelSize": selection.voxel_size.strip()}
        values["fineTune"] = selection.fine_tune and model_argument(selection.fine_tune)
        super().__init__(slicer.modules.densetraincli, folder, {}, values)

    @property
    def aftermath(self) -> str:
        return "the same choices will resume it from its last checkpoint"

    def trained(self) -> TrainedModel:
        self.check_completed()
        if not (self.folder / _NOTES).is_file():
            raise WorkerError("The training ended without a report. Check the free space in Slicer's temporary folder.")
        return TrainedModel(self._model, json.loads((self.folder / _NOTES).read_text(encoding="utf-8")))


def _common_values(selection: DenseSelection | TrainingSelection, group: type[Defined]) -> dict[str, Any]:
    values = setting_values(group().updated(selection.settings))
    return values | {"memory": selection.memory.strip(), "overwrite": selection.overwrite}
