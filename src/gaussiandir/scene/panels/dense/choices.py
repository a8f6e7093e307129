"""What the user has chosen to register or to train on, as typed, and why it cannot be. No file is opened."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gaussiandir.cluster.budget import parse_memory
from gaussiandir.commands.batch.dense import DENSE_BATCH, TRAINING_BATCH
from gaussiandir.dense.settings import GAUSSIAN, DenseSettings, TrainingSettings
from gaussiandir.errors import InputError
from gaussiandir.io.images.stacks import parse_voxel_size
from gaussiandir.scene.core.checks import check_in_scene, check_outputs, check_volume, check_volumes
from gaussiandir.scene.core.choices import Choices, Selection, optional_path, typed_path
from gaussiandir.scene.core.result import Node
from gaussiandir.scene.core.worker import Task, check_worker_loaded
from gaussiandir.settings import AUTOMATIC

SHIPPED_MODELS = SHIPPED, BASELINE = "dense", "voxelmorph"
_NAMED_MODELS = AUTOMATIC, GAUSSIAN, *SHIPPED_MODELS, "paper"
DEFAULT_MEMORY = "4GiB"
DENSE_TASK = Task(DENSE_BATCH.name, "registration", DENSE_BATCH.options, "dense")
_RESUMES = "the same choices will resume it from its"
RESUMABLE_TASK = replace(DENSE_TASK, aftermath=f"{_RESUMES} result folder")
TRAINING_TASK = Task(TRAINING_BATCH.name, "training", TRAINING_BATCH.options, "dense", f"{_RESUMES} last checkpoint")


def model_argument(model: str) -> str:
    return model if model in _NAMED_MODELS else str(typed_path(model))


@dataclass(frozen=True, kw_only=True)
class DenseSelection(Choices):
    """The volumes are the two paths if `from_disk`, and otherwise the two nodes."""

    KEY = "Selection"
    NODES = "fixed", "moving"

    fixed: Node = None
    moving: Node = None
    from_disk: bool = False
    fixed_path: str = ""
    moving_path: str = ""
    voxel_size: str = ""
    out: str = ""
    overwrite: bool = False
    model: str = AUTOMATIC
    memory: str = DEFAULT_MEMORY
    scheduler: str = ""
    tls_ca_file: str = ""
    tls_cert: str = ""
    tls_key: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    outputs: tuple[str, ...] = ("warped",)

    @property
    def pair(self) -> Selection:
        """The nodes that are registered, if any, as the Gaussian module would have them."""
        return Selection() if self.from_disk else Selection(fixed=self.fixed, moving=self.moving)

    @property
    def folder(self) -> Path | None:
        return optional_path(self.out)


@dataclass(frozen=True, kw_only=True)
class TrainingSelection(Choices):
    """The `volumes` come before the `paths`. `fine_tune` is the model to start from, or empty."""

    KEY = "Training"
    NODE_LISTS = ("volumes",)

    volumes: tuple[Node, ...] = ()
    paths: tuple[str, ...] = ()
    voxel_size: str = ""
    out: str = ""
    overwrite: bool = False
    fine_tune: str = ""
    memory: str = DEFAULT_MEMORY
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def plot(self) -> Path:
        return Path(f"{typed_path(self.out)}.png")


def check_registration(selection: DenseSelection) -> None:
    if selection.from_disk:
        _check_path(selection.fixed_path, "fixed")
        _check_path(selection.moving_path, "moving")
        if typed_path(selection.fixed_path) == typed_path(selection.moving_path):
            raise InputError("The fixed and the moving path are the same. Choose two different volumes.")
        _check_voxel_size(selection.voxel_size)
    else:
        check_volumes(selection.pair)
    settings = DenseSettings().updated(selection.settings)
    if selection.folder is None and (
        selection.from_disk or selection.scheduler.strip() or settings.storage == "ome-zarr"
    ):
        raise InputError("Choose a result folder. The whole result stays there, and a stopped job resumes there.")
    _check_model(selection.model)
    parse_memory(selection.memory)
    check_outputs(selection.outputs)
    check_worker_loaded()


def check_training(selection: TrainingSelection) -> None:
    if not selection.volumes and not selection.paths:
        raise InputError("Add at least one volume to train on.")
    for volume in selection.volumes:
        check_in_scene(volume, "training volume")
        check_volume(volume, "training")
    for path in selection.paths:
        _check_path(path, "training")
    if not selection.out.strip():
        raise InputError("Choose a file for the new model.")
    if selection.fine_tune:
        _check_model(selection.fine_tune)
    _check_voxel_size(selection.voxel_size)
    parse_memory(selection.memory)
    TrainingSettings().updated(selection.settings)
    check_worker_loaded()


def _check_path(text: str, role: str) -> None:
    if not text.strip():
        raise InputError(f"Choose a file or a folder for the {role} volume.")
    path = typed_path(text)
    without_channel = path.parent / (path.name.rpartition("#")[0] or path.name)
    if not any(map(os.path.exists, (path, without_channel))):
        raise InputError(f"The {role} volume {path} does not exist. Check the path.")


def _check_voxel_size(text: str) -> None:
    try:
        if text.strip():
            parse_voxel_size(text)
    except InputError as error:
        raise DENSE_TASK.error(error.facts()) from error


def _check_model(model: str) -> None:
    if model not in _NAMED_MODELS and not os.path.isfile(typed_path(model)):  # noqa: PTH113, as Path's may raise.
        raise InputError(f"The model {model} is not a file. Choose another one.")
