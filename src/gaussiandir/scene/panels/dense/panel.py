"""The dense network's panel."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer

from gaussiandir.commands import kinds, shared
from gaussiandir.commands.batch.dense import DENSE_PATHS
from gaussiandir.commands.declaration import Option
from gaussiandir.commands.dense import DENSE_REGISTER, DENSE_TRAIN
from gaussiandir.results.report import ROLES
from gaussiandir.results.summary import training_rows
from gaussiandir.scene.core.result import Node, SceneResult
from gaussiandir.scene.core.run import Run
from gaussiandir.scene.form import widgets
from gaussiandir.scene.form.panel import ModulePanel
from gaussiandir.scene.form.result_section import ResultSection
from gaussiandir.scene.form.run_section import RunSection
from gaussiandir.scene.form.section import Section
from gaussiandir.scene.form.show_section import DisplaysSection
from gaussiandir.scene.form.widgets import Widget
from gaussiandir.scene.panels.dense.choices import (
    BASELINE,
    SHIPPED,
    SHIPPED_MODELS,
    TRAINING_TASK,
    TrainingSelection,
    check_training,
)
from gaussiandir.scene.panels.dense.logic import DenseLogic, TrainedModel
from gaussiandir.scene.panels.menus import DEVICE, DeviceMenu
from gaussiandir.settings import AUTOMATIC

_SOURCES = ["The scene", "Files or folders, too large to load"]
_MODEL_NAMES = {
    AUTOMATIC: "Automatic: the Gaussian engine",
    "": "Nothing: train a new network",
    SHIPPED: "The shipped network",
    BASELINE: "The VoxelMorph baseline",
}
_VOXEL_SIZE = shared.VOXEL_SIZE.but(label="Voxel size (µm)")
_VOXEL_SIZE_HINT = "x, y, z, if the files state none"
_NO_BETTER = "{} did no better, so the model stays as it was. Train for longer, or start from the shipped network."
_LIST_HEIGHT, _LEAST_PLOT_WIDTH = 72, 300


class _DenseSection(Section[DenseLogic]):
    def add_model(self, option: Option, offered: tuple[str, ...], form: Widget) -> Widget:
        """A menu of the `offered` models and the chosen file, and a button to choose another."""

        def texts() -> dict[str, str]:
            models = *offered, getattr(self.choices, option.keyword)
            return {each: _MODEL_NAMES.get(each) or Path(each).name for each in models}

        ask = partial(widgets.ask_for_file, kinds="Models (*.safetensors);;All files (*)")
        button = widgets.browse_button("File…", "Choose a trained model.", ask, self.chooser(option.keyword))
        return self.add(option, button, form=form, texts=texts)


def _volume_buttons(what: str, on_choice: Callable[[str], object]) -> tuple[Widget, Widget]:
    file, folder = "a TIFF stack, NIfTI, NRRD or MetaImage", "a folder of slices, OME-Zarr or DICOM"
    return (
        widgets.browse_button("File…", f"Choose {what}: {file}.", widgets.ask_for_file, on_choice),
        widgets.browse_button("Folder…", f"Choose {what}: {folder}.", widgets.ask_for_folder, on_choice),
    )


class _Inputs(_DenseSection):
    def build(self) -> None:
        self.source = widgets.combo_box("Where the volumes are.", lambda row: self.select(from_disk=bool(row)))
        self.source.addItems(_SOURCES)
        self.form.addRow("Volumes from:", self.source)
        self._in_scene, form = widgets.subform(self.form)
        self.fixed, self.moving = self.add_volumes(DENSE_REGISTER, form)
        self._on_disk, form = widgets.subform(self.form)
        for role, option in zip(ROLES, DENSE_PATHS, strict=True):
            self.browse[role] = _volume_buttons(f"the {role} volume", self.chooser(option.keyword))
            self.add(option.but(kind=kinds.TEXT), *self.browse[role], form=form)
        self.add(_VOXEL_SIZE, form=form, empty=_VOXEL_SIZE_HINT)
        self.add(DENSE_REGISTER["out"], self.field(shared.OVERWRITE))
        self.add_model(DENSE_REGISTER["model"], (AUTOMATIC, *SHIPPED_MODELS), self.form)
        self._device = DeviceMenu(self)
        self.form.addRow(f"{DEVICE.label}:", self._device.box)

    def refresh(self) -> None:
        super().refresh()
        self._device.refresh()
        from_disk = self.choices.from_disk
        self.source.currentIndex = int(from_disk)
        self._in_scene.visible, self._on_disk.visible = not from_disk, from_disk
        self.fields["out"].placeholderText = "" if from_disk else "optional"


class _Run(RunSection[DenseLogic]):
    def build(self) -> None:
        super().build()
        self.open = widgets.browse_button(
            "Open an earlier result…", "Choose a result folder.", widgets.ask_for_folder, self._open
        )
        self.form.addRow(self.open)

    def refresh(self) -> None:
        super().refresh()
        self.open.enabled = self.logic.running is None

    def show_answer(self, run: Run[SceneResult]) -> None:
        fixed = run.result and run.result.fixed
        if fixed not in (None, self.logic.selection.fixed) and slicer.app.layoutManager() is not None:
            # It is new to the scene, and may lie anywhere.
            slicer.util.setSliceViewerLayers(background=fixed, fit=True)
        super().show_answer(run)

    def _open(self, folder: str) -> None:
        self.attempt(lambda: self.logic.start_opening(folder).when_done(self.show_answer))


class _Result(ResultSection):
    modes = "before", "after", "overlay", "difference"


class _Displays(DisplaysSection):
    has_control_points = False


class _Settings(Section[DenseLogic]):
    def build(self) -> None:
        self.make_collapsible("Settings", collapsed=True)
        self.add_settings(DENSE_REGISTER, self.form, without="device")
        self.add(DENSE_REGISTER["memory"])
        self.add(shared.CLUSTER[0], empty="none: work on this computer")
        self.credentials = {
            option.keyword: self.add(option, empty="as Dask is configured") for option in shared.CLUSTER[1:]
        }
        self.outputs = self.add_output_boxes()

    def refresh(self) -> None:
        super().refresh()
        address = self.choices.scheduler.strip()
        for line in self.credentials.values():
            line.enabled = bool(address)
        # Said in the title, because an address that came with a scene would otherwise act unseen.
        self.widget.text = f"Settings: on the cluster at {address}" if address else "Settings"


class _Train(RunSection[DenseLogic]):
    task = TRAINING_TASK.noun
    button = "Train", "Train a model on these volumes, or resume that training."

    def check(self) -> None:
        check_training(self.logic.training)

    def start(self) -> None:
        self.logic.start_selected_training().when_done(self._show_model)

    def _show_model(self, run: Run[TrainedModel]) -> None:
        if run.result is not None:
            rows = (f"{name}: {text}" for name, text in training_rows(run.result.report))
            name, improved = run.result.path.name, run.result.report["improved"]
            headline = f"{name} is now the model." if improved else _NO_BETTER.format(name)
            widgets.show_message(self.message, "\n".join([headline, *rows]), "ok" if improved else "doubtful")


class _Plot:
    """A picture from a file that another process keeps redrawing."""

    def __init__(self) -> None:
        self.widget = qt.QLabel()
        # The picture follows the panel's width, and must not decide it.
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._shown: object = None

    def show(self, path: Path | None, width: int) -> None:
        wanted = None
        with suppress(OSError, ValueError):
            wanted = path and (path, path.stat().st_mtime_ns, width)
        if wanted and wanted != self._shown:
            # Through an image, because a pixmap's cache cannot tell two versions of a file from the same second apart.
            image = qt.QImage(str(path)).scaledToWidth(max(width, _LEAST_PLOT_WIDTH), qt.Qt.SmoothTransformation)
            self.widget.setPixmap(qt.QPixmap.fromImage(image))
        self._shown = wanted
        self.widget.visible = wanted is not None


class _Training(_DenseSection):
    is_live_during_a_run = True

    def build(self) -> None:
        self.make_collapsible("Train a model", collapsed=True)
        self._inputs, form = widgets.subform(self.form)
        self.sources = qt.QListWidget()
        self.sources.toolTip = DENSE_TRAIN["volumes"].help
        self.sources.setFixedHeight(_LIST_HEIGHT)
        self.add_node = widgets.node_selector(kinds.IMAGE.nodes, "Add a volume of the scene.", self._add, "A volume")
        self.add_file, self.add_folder = _volume_buttons("a volume to train on", self._add)
        self.remove = widgets.button("Remove", "Take the marked volume, or the last, off the list.", self._remove)
        form.addRow("Volumes:", widgets.row(self.sources, self.remove))
        form.addRow("Add:", widgets.row(self.add_node, self.add_file, self.add_folder))
        self.add(_VOXEL_SIZE, form=form, empty=_VOXEL_SIZE_HINT)
        self.add_model(DENSE_TRAIN["fine_tune"].but(help="A model to fine-tune."), ("", *SHIPPED_MODELS), form)
        self.add(DENSE_TRAIN["out"], self.field(shared.OVERWRITE), form=form, saves_as="model.safetensors")
        self._device = DeviceMenu(self)
        form.addRow(f"{DEVICE.label}:", self._device.box)

        self.settings = widgets.collapsible("Training settings", collapsed=True)
        _, settings_form = widgets.subform(widgets.form(self.settings))
        self.add_settings(DENSE_TRAIN, settings_form, without="device")
        self.add(DENSE_TRAIN["memory"], form=settings_form)
        form.addRow(self.settings)

        self.run, self.plot = _Train(self.logic, self._refresh_panel), _Plot()
        self.form.addRow(self.run.widget)
        self.form.addRow(self.plot.widget)

    @property
    def choices(self) -> TrainingSelection:
        return self.logic.training

    def change(self, **changes: Any) -> None:
        self.logic.select_training(**changes)

    def refresh(self) -> None:
        super().refresh()
        self._device.refresh()
        training = self.choices
        self._inputs.enabled = self.logic.running is None
        names = [*(volume.GetName() for volume in training.volumes), *training.paths]
        if [self.sources.item(row).text() for row in range(self.sources.count)] != names:
            self.sources.clear()
            self.sources.addItems(names)
        self.remove.enabled = bool(names)
        widgets.show_node(self.add_node, None)
        self.fields["architecture"].enabled = not training.fine_tune
        self.run.refresh()
        self.plot.show(training.plot if training.out.strip() else None, self.body.width)

    def _add(self, source: Node | str) -> None:
        if source is not None:
            name = "paths" if isinstance(source, str) else "volumes"
            self.select(**{name: tuple(dict.fromkeys((*getattr(self.choices, name), source)))})

    def _remove(self) -> None:
        training = self.choices
        unwanted = [*training.volumes, *training.paths][self.sources.currentRow]
        self.select(
            volumes=tuple(volume for volume in training.volumes if volume is not unwanted),
            paths=tuple(path for path in training.paths if path is not unwanted),
        )


class DensePanel(ModulePanel):
    def __init__(self, logic: DenseLogic, layout: Any) -> None:
        self.volumes = _Inputs(logic, self.refresh)
        self.run = _Run(logic, self.refresh)
        self.result = _Result(logic, self.refresh)
        self.displays = _Displays(logic, self.refresh)
        self.settings = _Settings(logic, self.refresh)
        self.training = _Training(logic, self.refresh)
        sections = self.volumes, self.run, self.result, self.displays, self.settings, self.training
        super().__init__(logic, layout, sections)

    def _inputs(self) -> Iterable[Node]:
        logic = self.volumes.logic
        return *logic.selection.pair.nodes.values(), *logic.training.volumes
