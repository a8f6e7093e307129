"""Why a selection cannot be registered or trained on. No file is opened, so the panel can ask at every change."""

import os

from gaussiandir.cluster.budget import parse_memory
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.errors import InputError
from gaussiandir.io.images.stacks import parse_voxel_size
from gaussiandir.scene import checks
from gaussiandir.scene.choices import typed_path
from gaussiandir.scene.dense.selection import SHIPPED_MODELS, DenseSelection, TrainingSelection
from gaussiandir.scene.dense.wording import DENSE_WORDING
from gaussiandir.scene.wording import in_panel_terms


def check_registration(selection: DenseSelection) -> None:
    if selection.from_disk:
        _check_path(selection.fixed_path, "fixed")
        _check_path(selection.moving_path, "moving")
        if typed_path(selection.fixed_path) == typed_path(selection.moving_path):
            raise InputError("The fixed and the moving path are the same. Choose two different volumes.")
        _check_voxel_size(selection.voxel_size)
    else:
        checks.check_volumes(selection.pair)
    settings = DenseSettings().updated(selection.settings)
    if selection.folder is None and (
        selection.from_disk or selection.scheduler.strip() or settings.storage == "ome-zarr"
    ):
        raise InputError("Choose a result folder. The whole result stays there, and a stopped job resumes there.")
    _check_model(selection.model)
    parse_memory(selection.memory)
    checks.check_outputs(selection.outputs)
    checks.check_loaded("densedeformcli")


def check_training(selection: TrainingSelection) -> None:
    if not selection.volumes and not selection.paths:
        raise InputError("Add at least one volume to train on.")
    for volume in selection.volumes:
        checks.check_in_scene(volume, "training volume")
        checks.check_volume(volume, "training")
    for path in selection.paths:
        _check_path(path, "training")
    if not selection.out.strip():
        raise InputError("Choose a file for the new model.")
    if selection.fine_tune:
        _check_model(selection.fine_tune)
    _check_voxel_size(selection.voxel_size)
    parse_memory(selection.memory)
    TrainingSettings().updated(selection.settings)
    checks.check_loaded("densetraincli")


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
        raise InputError(in_panel_terms(str(error), DENSE_WORDING)) from error


def _check_model(model: str) -> None:
    if model not in SHIPPED_MODELS and not os.path.isfile(typed_path(model)):  # noqa: PTH113, as Path's may raise.
        raise InputError(f"The model {model} is not a file. Choose another one.")
