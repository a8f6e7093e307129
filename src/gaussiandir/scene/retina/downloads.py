"""Telling the user before a model comes from the Hugging Face hub."""

import logging
import os
from urllib.parse import quote

import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.choices import typed_path
from gaussiandir.scene.retina.selection import RetinaSelection

DEFAULT_FEATURES = "facebook/dinov2-small"
_AGREED = "GaussianDIR/AgreedDownloads/"


def model_argument(text: str) -> str:
    """The path, if there is one of that name; otherwise a name on the hub, or nothing."""
    path = typed_path(text)
    return str(path) if text.strip() and os.path.exists(path) else text.strip()  # noqa: PTH110, as Path's may raise.


def agree_to_download(selection: RetinaSelection) -> None:
    """Ask once for each model, or raise `InputError`. A script without a window is only told."""
    sources = {"retinaregnet": selection.model.strip() or DEFAULT_FEATURES, "eyeliner": selection.matcher}
    name = model_argument(sources.get(selection.method, ""))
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
