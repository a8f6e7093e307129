"""Training a model, or fine-tuning one."""

from collections.abc import Callable
from typing import Any

import qt

from gaussiandir.dense.settings import TrainingSettings
from gaussiandir.results.summary import training_rows
from gaussiandir.scene.dense import fields
from gaussiandir.scene.dense.checks import check_training
from gaussiandir.scene.dense.logic import DenseLogic
from gaussiandir.scene.dense.selection import SHIPPED_MODELS
from gaussiandir.scene.dense.workers import TrainedModel, TrainingWorker
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.pair_widgets import VOLUMES
from gaussiandir.scene.panel.path_fields import ask_where, browse_button
from gaussiandir.scene.panel.picture import Picture
from gaussiandir.scene.panel.run_section import RunSection
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.panel.setting_fields import SettingFields
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import Node

_LIST_HEIGHT = 72


class _Train(RunSection[DenseLogic]):
    task = TrainingWorker.task
    button = "Train", "Train a model on these volumes, or resume that training."

    def check(self) -> None:
        check_training(self.logic.training)

    def start(self) -> None:
        self.logic.start_selected_training().when_done(self._show_model)

    def _show_model(self, run: Run[TrainedModel]) -> None:
        if run.result is not None:
            rows = (f"{name}: {text}" for name, text in training_rows(run.result.report))
            widgets.show_message(self.message, "\n".join([f"{run.result.path.name} is now the model.", *rows]))


class TrainingSection(Section[DenseLogic]):
    is_live_during_a_run = True

    def build(self) -> None:
        self.make_collapsible("Train a model", collapsed=True)
        self._choices, form = widgets.subform(self.form)
        self._build_sources(form)
        self.start_from = fields.ModelBox("A model to fine-tune.", ("", *SHIPPED_MODELS), self._chooser("fine_tune"))
        self.lines = {
            "voxel_size": fields.voxel_size_line(self._chooser("voxel_size")),
            "out": widgets.line("The file to write. The plot and a checkpoint go beside it.", self._chooser("out")),
            "memory": fields.memory_line(self._chooser("memory")),
        }
        self.choose_out = browse_button("File…", "Name the new model.", _ask_where, self._chooser("out"))
        self.overwrite = widgets.check_box(
            "Replace", "Replace this model, or another training's checkpoint.", self._chooser("overwrite")
        )
        form.addRow("Voxel size:", self.lines["voxel_size"])
        form.addRow("Start from:", self.start_from.widget)
        form.addRow("New model:", widgets.row(self.lines["out"], self.choose_out, self.overwrite))

        self.settings = widgets.collapsible("Training settings", collapsed=True)
        _, settings_form = widgets.subform(widgets.form(self.settings))
        self._fields = SettingFields(settings_form, TrainingSettings, self._change, last=fields.COMPUTER_SETTINGS)
        self.fields = self._fields.fields
        settings_form.addRow("Memory:", self.lines["memory"])
        form.addRow(self.settings)

        self.run, self.plot = _Train(self.logic, self._refresh_panel), Picture()
        self.form.addRow(self.run.widget)
        self.form.addRow(self.plot.widget)

    def refresh(self) -> None:
        training = self.logic.training
        self._choices.enabled = self.logic.running is None
        names = [*(volume.GetName() for volume in training.volumes), *training.paths]
        if [self.sources.item(row).text() for row in range(self.sources.count)] != names:
            self.sources.clear()
            self.sources.addItems(names)
        self.remove.enabled = bool(names)
        widgets.show_node(self.add_node, None)
        self.start_from.show(training.fine_tune)
        for name, line in self.lines.items():
            widgets.show_text(line, getattr(training, name))
        self.overwrite.checked = training.overwrite
        self._fields.show(training.settings)
        self.fields["architecture"].enabled = not training.fine_tune
        self.run.refresh()
        self.plot.show(training.plot if training.out.strip() else None, self.body.width)

    def _build_sources(self, form: widgets.Widget) -> None:
        self.sources = qt.QListWidget()
        self.sources.toolTip = "Volumes of one kind of tissue. They are aligned to the first."
        self.sources.setFixedHeight(_LIST_HEIGHT)
        self.add_node = widgets.node_selector(VOLUMES, "Add a volume of the scene.", self._add_node, "Add a volume")
        self.add_file, self.add_folder = fields.volume_buttons("a volume to train on", self._add_path)
        self.remove = widgets.button("Remove", "Take the marked volume, or the last, off the list.", self._remove)
        form.addRow(widgets.row(self.sources))
        form.addRow(widgets.row(self.add_node, self.add_file, self.add_folder, self.remove))

    def _choose(self, **changes: Any) -> None:
        self.attempt(lambda: self.logic.select_training(**changes))

    def _chooser(self, name: str) -> Callable[[Any], None]:
        return lambda value: self._choose(**{name: value})

    def _change(self, name: str, value: Any) -> None:
        self._choose(settings={**self.logic.training.settings, name: value})

    def _add_node(self, node: Node) -> None:
        if node is not None:
            self._choose(volumes=tuple(dict.fromkeys((*self.logic.training.volumes, node))))

    def _add_path(self, path: str) -> None:
        self._choose(paths=tuple(dict.fromkeys((*self.logic.training.paths, path))))

    def _remove(self) -> None:
        training = self.logic.training
        unwanted = [*training.volumes, *training.paths][self.sources.currentRow]
        self._choose(
            volumes=tuple(volume for volume in training.volumes if volume is not unwanted),
            paths=tuple(path for path in training.paths if path is not unwanted),
        )


def _ask_where(caption: str) -> str:
    return ask_where(caption, "model.safetensors", fields.MODEL_FILES)
