"""The fields that registering and training both have."""

from functools import partial
from pathlib import Path

from gaussiandir.scene.dense.selection import BASELINE, SHIPPED
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.path_fields import OnText, ask_for_file, ask_for_folder, browse_button
from gaussiandir.scene.panel.widgets import Widget

COMPUTER_SETTINGS = "device", "threads", "seed"
MODEL_FILES = "Models (*.safetensors);;All files (*)"
_ask_for_model = partial(ask_for_file, kinds=MODEL_FILES)
_MODEL_NAMES = {"": "Nothing: train a new network", SHIPPED: "The shipped network", BASELINE: "The VoxelMorph baseline"}


def volume_buttons(what: str, on_choice: OnText) -> tuple[Widget, Widget]:
    return (
        browse_button("File…", f"Choose {what}: a TIFF stack, NIfTI, NRRD or MetaImage.", ask_for_file, on_choice),
        browse_button("Folder…", f"Choose {what}: a folder of slices, OME-Zarr or DICOM.", ask_for_folder, on_choice),
    )


def voxel_size_line(on_typing: OnText) -> Widget:
    tip = "In micrometres, such as 6.45,6.45,10. It replaces what TIFF and OME-Zarr state; other formats keep theirs."
    return widgets.line(tip, on_typing, "x, y, z in µm, if the files state none")


def memory_line(on_typing: OnText) -> Widget:
    return widgets.line("The most memory to use beside Slicer's own, such as 4GiB.", on_typing)


class ModelBox:
    """The `offered` models, the chosen file if there is one, and a button to choose another."""

    def __init__(self, tip: str, offered: tuple[str, ...], on_choice: OnText) -> None:
        self._offered = self._models = offered
        self.box = widgets.combo_box(tip, lambda row: on_choice(self._models[row]))
        self.browse = browse_button("File…", "Choose a trained model.", _ask_for_model, on_choice)
        self.widget = widgets.row(self.box, self.browse)

    def show(self, model: str) -> None:
        self._models = tuple(dict.fromkeys((*self._offered, model)))
        names = [_MODEL_NAMES.get(each) or Path(each).name for each in self._models]
        widgets.show_choices(self.box, names, self._models.index(model))
