"""The photographs and the method that the user has chosen, why they cannot be registered, and consent to download."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import slicer

from gaussiandir.errors import InputError
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.scene.core.checks import check_in_scene, has_voxels
from gaussiandir.scene.core.choices import Choices, Selection, optional_path, typed_path
from gaussiandir.scene.core.result import Node
from gaussiandir.scene.core.worker import check_worker_loaded

DEFAULT_FEATURES = "facebook/dinov2-small"
_AGREED = "GaussianDIR/AgreedDownloads/"


@dataclass(frozen=True, kw_only=True)
class RetinaSelection(Choices):
    """Nothing here has been checked, and text is as typed. `settings` are those other than the method."""

    KEY = "Selection"
    NODES = "fixed", "moving"

    fixed: Node = None
    moving: Node = None
    method: str = "gaussian"
    model: str = ""
    matcher: str = ""
    out: str = ""
    overwrite: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def pair(self) -> Selection:
        return Selection(fixed=self.fixed, moving=self.moving)

    @property
    def folder(self) -> Path | None:
        return optional_path(self.out)


def check_photographs(selection: RetinaSelection) -> RetinaSettings:
    """Raise an `InputError` for the first problem; otherwise return the settings in their proper types."""
    if missing := [role for role in selection.NODES if getattr(selection, role) is None]:
        raise InputError(f"Choose a {' and a '.join(missing)} photograph.")
    for role in selection.NODES:
        _check_photograph(getattr(selection, role), role)
    if selection.fixed is selection.moving:
        raise InputError("The fixed and the moving photograph are the same. Choose two different photographs.")
    settings = RetinaSettings(method=selection.method).updated(selection.settings)
    check_worker_loaded()
    return settings


def _check_photograph(node: Node, role: str) -> None:
    check_in_scene(node, f"{role} photograph")
    image = node.GetImageData() if node.IsA("vtkMRMLScalarVolumeNode") and has_voxels(node) else None
    if image is None or image.GetPointData().GetScalars() is None or image.GetNumberOfScalarComponents() > 4:
        raise InputError(f"“{node.GetName()}” holds no grey or colour image. Choose another {role} photograph.")
    if (slices := image.GetDimensions()[2]) > 1:
        raise InputError(
            f"“{node.GetName()}” has {slices} slices, and a photograph has one. Slicer stacks files with like names: "
            "load it with the Load… button, or with the Single File option of Add Data."
        )


def path_or_name(text: str) -> str:
    """The path, if there is one of that name; otherwise a name on the hub, or nothing."""
    path = typed_path(text)
    return str(path) if text.strip() and os.path.exists(path) else text.strip()  # noqa: PTH110, as Path's may raise.


def agree_to_download(selection: RetinaSelection) -> None:
    """Ask once for each model, or raise `InputError`. A script without a window is only told."""
    sources = {"retinaregnet": selection.model.strip() or DEFAULT_FEATURES, "eyeliner": selection.matcher}
    name = path_or_name(sources.get(selection.method, ""))
    settings, key = slicer.app.userSettings(), _AGREED + quote(name, safe="")
    if not name or os.path.isabs(name) or settings.contains(key):  # noqa: PTH117
        return
    notice = (
        f"The {selection.method} method will download the model “{name}” from huggingface.co, unless this computer "
        "has it already. Its own licence applies. Your photographs stay on this computer."
    )
    if slicer.util.mainWindow() is None:
        logging.getLogger("GaussianDIR").warning(notice)
    elif slicer.util.confirmOkCancelDisplay(f"{notice}\n\nGo on?", "GaussianDIR"):
        settings.setValue(key, True)
    else:
        raise InputError("Nothing was downloaded. Give a folder that holds the model, or choose another method.")
