"""Everything that the dense network's panel does, for the panel and for the Python console."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gaussiandir.commands import shared
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.errors import InputError
from gaussiandir.results.report import ROLES
from gaussiandir.scene import dependencies
from gaussiandir.scene.core.choices import PathLike, Selection, is_path, optional_path, typed_path
from gaussiandir.scene.core.logic import ModuleLogic
from gaussiandir.scene.core.node_files import displayed_inputs, displayed_volume, read_volume, write_inputs
from gaussiandir.scene.core.outputs import output_files, publish, published_volume, read_result
from gaussiandir.scene.core.result import Node, SceneResult, checksums_of
from gaussiandir.scene.core.run import Run
from gaussiandir.scene.core.sample_data import PhantomNodes, add_phantom
from gaussiandir.scene.panels.dense.choices import (
    DEFAULT_MEMORY,
    DENSE_TASK,
    RESUMABLE_TASK,
    SHIPPED,
    SHIPPED_MODELS,
    TRAINING_TASK,
    DenseSelection,
    TrainingSelection,
    check_registration,
    check_training,
    model_argument,
)
from gaussiandir.settings import AUTOMATIC, SettingGroup

VoxelSize = str | float | Sequence[float] | None


@dataclass(frozen=True)
class TrainedModel:
    """`report` holds the settings, under "history" the losses at each validation, and whether it "improved"."""

    path: Path
    report: dict[str, Any]


class DenseLogic(ModuleLogic):
    selection_type = DenseSelection

    def start(
        self,
        fixed: Node | PathLike,
        moving: Node | PathLike,
        *,
        out: PathLike | None = None,
        model: PathLike | None = None,
        voxel_size: VoxelSize = None,
        memory: str | int = DEFAULT_MEMORY,
        scheduler: str | None = None,
        tls_ca_file: PathLike | None = None,
        tls_cert: PathLike | None = None,
        tls_key: PathLike | None = None,
        overwrite: bool = False,
        outputs: Iterable[str] = ("warped",),
        settings: Mapping[str, Any] | None = None,
        **changes: Any,
    ) -> Run[SceneResult]:
        """Begin to register two volumes as they are displayed, or two paths, in another process.

        `outputs` are any of "warped", "jacobian" and "magnitude". The rest is as for `gaussiandir.register_dense`.
        """
        if is_path(fixed) != is_path(moving):
            raise InputError("Give two volumes of the scene, or two paths, and not one of each.")
        volumes: dict[str, Any] = {"fixed": fixed, "moving": moving}
        if is_path(fixed):
            volumes = {"from_disk": True, "fixed_path": os.fspath(fixed), "moving_path": os.fspath(moving)}
        selection = DenseSelection(
            **volumes,
            out=_text(out),
            model=_text(model) or AUTOMATIC,
            voxel_size=_text(voxel_size),
            memory=str(memory),
            scheduler=_text(scheduler),
            tls_ca_file=_text(tls_ca_file),
            tls_cert=_text(tls_cert),
            tls_key=_text(tls_key),
            overwrite=bool(overwrite),
            outputs=(outputs,) if isinstance(outputs, str) else tuple(outputs),
            settings=asdict(DenseSettings().updated({**(settings or {}), **changes})),
        )
        return self._start(selection)

    def check_selected(self) -> None:
        check_registration(self.selection)

    def start_selected(self) -> Run[SceneResult]:
        return self._start(self.selection)

    def open(self, folder: PathLike) -> SceneResult:
        """As `start_opening`, but wait for the result."""
        return self.start_opening(folder).wait()

    def start_opening(self, folder: PathLike) -> Run[SceneResult]:
        """Begin to load an earlier result, or the reduced level of a large one, with the panel's outputs."""
        out, shown = typed_path(os.fspath(folder)), DenseSelection(outputs=self.selection.outputs)
        return self.launch(
            DENSE_TASK,
            lambda job_folder: _result_files(job_folder, out, shown),
            lambda _, job_folder: _published(job_folder, out, shown.pair),
            lambda result: setattr(self, "result", result),
        )

    def train(self, volumes: Any, out: PathLike, **options: Any) -> TrainedModel:
        """As `start_training`, but wait for the model."""
        return self.start_training(volumes, out, **options).wait()

    def start_training(
        self,
        volumes: Node | PathLike | Sequence[Node | PathLike],
        out: PathLike,
        *,
        fine_tune: PathLike | None = None,
        voxel_size: VoxelSize = None,
        memory: str | int = DEFAULT_MEMORY,
        overwrite: bool = False,
        settings: Mapping[str, Any] | None = None,
        **changes: Any,
    ) -> Run[TrainedModel]:
        """Begin to train on nodes and paths, as `gaussiandir.train_dense` does.

        The panel then selects the new model, if that does better than the one that is selected.
        """
        sources: Sequence[Any] = volumes if isinstance(volumes, list | tuple) else [volumes]
        selection = TrainingSelection(
            volumes=tuple(source for source in sources if not is_path(source)),
            paths=tuple(os.fspath(source) for source in sources if is_path(source)),
            out=_text(out),
            fine_tune=_text(fine_tune),
            voxel_size=_text(voxel_size),
            memory=str(memory),
            overwrite=bool(overwrite),
            settings=asdict(TrainingSettings().updated({**(settings or {}), **changes})),
        )
        return self._start_training(selection)

    def start_selected_training(self) -> Run[TrainedModel]:
        """What the Train button does."""
        return self._start_training(self.training)

    @property
    def training(self) -> TrainingSelection:
        return TrainingSelection.read(self.getParameterNode())

    def select_training(self, **changes: Any) -> None:
        TrainingSelection.change(self.getParameterNode(), **changes)

    def load_phantom(self) -> PhantomNodes:
        """Add a breathing chest and its landmarks to the scene, ready to register."""
        phantom = add_phantom()
        DenseSelection(fixed=phantom.fixed, moving=phantom.moving).write(self.getParameterNode())
        return phantom

    def _start(self, selection: DenseSelection) -> Run[SceneResult]:
        check_registration(selection)
        dependencies.check_torch()
        pair, out, checksums = selection.pair, selection.folder, dict[str, int | None]()

        def prepare(folder: Path) -> dict[str, Any]:
            checksums.update(checksums_of(pair))
            return _registration_arguments(selection, folder)

        def adopt(result: SceneResult) -> None:
            # Consent to replace a result is for one run.
            replace(selection, overwrite=False).write(self.getParameterNode())
            self.result = result

        task = RESUMABLE_TASK if out else DENSE_TASK
        return self.launch(task, prepare, lambda _, folder: _published(folder, out, pair, checksums), adopt, pair.nodes)

    def _start_training(self, selection: TrainingSelection) -> Run[TrainedModel]:
        check_training(selection)
        dependencies.check_torch()

        def collect(_: object, folder: Path) -> TrainedModel:
            return TrainedModel(typed_path(selection.out), json.loads((folder / "notes.json").read_text("utf-8")))

        def adopt(model: TrainedModel) -> None:
            self.select_training(overwrite=False)
            if model.report["improved"]:
                self.select(model=model.path)

        rival = model_argument(self.selection.model)
        rival = rival if rival in SHIPPED_MODELS or os.path.isfile(rival) else SHIPPED  # noqa: PTH113, as Path's may raise.
        run = self.launch(TRAINING_TASK, partial(_training_arguments, selection, rival), collect, adopt)
        selection.write(self.getParameterNode())  # So that the panel shows this training's plot.
        return run


def _text(value: Any) -> str:
    if value is None or is_path(value):
        return os.fspath(value or "")
    return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)


def _common_arguments(selection: DenseSelection | TrainingSelection, group: type[SettingGroup]) -> dict[str, Any]:
    values = vars(group().updated(selection.settings))
    return values | {"memory": selection.memory.strip(), "overwrite": selection.overwrite}


def _registration_arguments(selection: DenseSelection, folder: Path) -> dict[str, Any]:
    arguments = _common_arguments(selection, DenseSettings) | _result_files(folder, selection.folder, selection)
    arguments |= {"model": model_argument(selection.model), "scheduler": selection.scheduler.strip()}
    if arguments["scheduler"]:
        arguments |= {each.keyword: optional_path(getattr(selection, each.keyword)) for each in shared.CLUSTER[1:]}
    if not selection.from_disk:
        return arguments | write_inputs(displayed_inputs(selection.pair), folder)
    paths = {f"{role}_path": typed_path(getattr(selection, f"{role}_path")) for role in ROLES}
    return arguments | paths | {"voxel_size": selection.voxel_size.strip()}


def _result_files(folder: Path, out: Path | None, selection: DenseSelection) -> dict[str, Any]:
    """Volumes that are not in the scene come back with the result, on its level."""
    viewed = {f"output_{role}": folder / f"output_{role}.nrrd" for role in ROLES if not selection.pair.nodes}
    return {"out": out, "keep_failed": True, **viewed, **output_files(folder, selection.outputs)}


def _published(folder: Path, out: Path | None, pair: Selection, checksums: Any = None) -> SceneResult:
    made = read_result(folder, checksums=checksums)
    report = made.report
    report["folder"] = out and str(out)
    if pair.nodes:
        return publish(made, pair)
    names = {role: Path(report[role].get("path") or role.capitalize()).name.split(".")[0] or role for role in ROLES}
    volumes = {
        role: published_volume(read_volume(path), names[role] + " reduced" * bool(report.get("preview")))
        for role in ROLES
        if (path := folder / f"output_{role}.nrrd").is_file()
    }
    return publish(made, Selection(**volumes), name="{moving} to {fixed}".format_map(names))


def _training_arguments(selection: TrainingSelection, rival: str, folder: Path) -> dict[str, Any]:
    copies = {f"volume{number}": displayed_volume(volume) for number, volume in enumerate(selection.volumes)}
    paths = [*write_inputs(copies, folder).values(), *map(typed_path, selection.paths)]
    (folder / "volumes.txt").write_text("".join(f"{path}\n" for path in paths), encoding="utf-8")
    return _common_arguments(selection, TrainingSettings) | {
        "volume_list": folder / "volumes.txt",
        "voxel_size": selection.voxel_size.strip(),
        "fine_tune": selection.fine_tune and model_argument(selection.fine_tune),
        "compare_with": rival,
        "out": typed_path(selection.out),
        "output_report": folder / "notes.json",
    }
