"""Everything that the dense network's panel does, for the panel and for the Python console."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.errors import InputError
from gaussiandir.scene import checks, dependencies
from gaussiandir.scene.choices import PathLike, is_path, typed_path
from gaussiandir.scene.dense.checks import check_registration, check_training
from gaussiandir.scene.dense.selection import DEFAULT_MEMORY, SHIPPED, DenseSelection, TrainingSelection
from gaussiandir.scene.dense.workers import DenseWorker, TrainedModel, TrainingWorker
from gaussiandir.scene.module_logic import ModuleLogic
from gaussiandir.scene.run import Run
from gaussiandir.scene.sample_data import PhantomNodes, add_phantom
from gaussiandir.scene.scene_result import Node, SceneResult

VoxelSize = str | float | Sequence[float] | None


class DenseLogic(ModuleLogic):
    def register(self, fixed: Node | PathLike, moving: Node | PathLike, **options: Any) -> SceneResult:
        """As `start`, but wait for the result."""
        return self.start(fixed, moving, **options).wait()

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
            model=_text(model) or SHIPPED,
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
        self._check_idle()
        checks.check_loaded("densedeformcli")
        dependencies.ensure_installed(extra="dense")
        worker = DenseWorker(None, typed_path(os.fspath(folder)), self.selection.outputs)
        return self._watch(Run(worker, {}, worker.published, lambda result: setattr(self, "result", result)))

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
        """Begin to train on nodes and paths, as `gaussiandir.train_dense` does. The panel then selects the model."""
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
    def selection(self) -> DenseSelection:
        return DenseSelection.read(self.getParameterNode())

    def select(self, **changes: Any) -> None:
        DenseSelection.change(self.getParameterNode(), **changes)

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
        self._check_idle()
        check_registration(selection)
        _ensure_packages()

        def adopt(result: SceneResult) -> None:
            # Consent to replace a result is for one run.
            replace(selection, overwrite=False).write(self.getParameterNode())
            self.result = result

        worker = DenseWorker(selection, selection.folder, selection.outputs)
        return self._watch(Run(worker, selection.pair.nodes, worker.published, adopt))

    def _start_training(self, selection: TrainingSelection) -> Run[TrainedModel]:
        self._check_idle()
        check_training(selection)
        _ensure_packages()

        def adopt(model: TrainedModel) -> None:
            self.select_training(overwrite=False)
            self.select(model=model.path)

        worker = TrainingWorker(selection)
        selection.write(self.getParameterNode())  # So that the panel shows this training's plot.
        return self._watch(Run(worker, {}, worker.trained, adopt))


def _ensure_packages() -> None:
    dependencies.check_torch()
    dependencies.ensure_installed(extra="dense")


def _text(value: Any) -> str:
    if value is None or is_path(value):
        return os.fspath(value or "")
    return ",".join(map(str, value)) if isinstance(value, Iterable) else str(value)
