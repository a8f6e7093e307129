"""The volumes, the result folder and the model."""

from collections.abc import Callable

from gaussiandir.scene.dense import fields
from gaussiandir.scene.dense.logic import DenseLogic
from gaussiandir.scene.dense.selection import SHIPPED_MODELS
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.pair_widgets import add_volume_selectors
from gaussiandir.scene.panel.path_fields import add_result_folder
from gaussiandir.scene.panel.section import Section

_SOURCES = ["Volumes in the scene", "Files or folders, too large to load"]


class InputsSection(Section[DenseLogic]):
    def build(self) -> None:
        self.source = widgets.combo_box("Where the volumes are.", lambda row: self.select(from_disk=bool(row)))
        self.source.addItems(_SOURCES)
        self.form.addRow(self.source)
        self._in_scene, form = widgets.subform(self.form)
        self.fixed, self.moving = add_volume_selectors(form, self.select)

        self._on_disk, form = widgets.subform(self.form)
        self.lines, self.browse = {}, {}
        for role in ("fixed", "moving"):
            name, choose = f"{role}_path", self._chooser(f"{role}_path")
            self.lines[name] = widgets.line("A file or a folder. Add #2 for the second channel.", choose)
            self.browse[role] = fields.volume_buttons(f"the {role} volume", choose)
            form.addRow(f"{role.capitalize()} path:", widgets.row(self.lines[name], *self.browse[role]))
        self.lines["voxel_size"] = fields.voxel_size_line(self._chooser("voxel_size"))
        form.addRow("Voxel size:", self.lines["voxel_size"])

        self.lines["out"], self.choose_out, self.overwrite = add_result_folder(
            self.form, "The whole result stays here, and a stopped job resumes.", self.select
        )
        self.model = fields.ModelBox("The network that registers.", SHIPPED_MODELS, self._chooser("model"))
        self.form.addRow("Model:", self.model.widget)

    def refresh(self) -> None:
        selection = self.logic.selection
        self.source.currentIndex = int(selection.from_disk)
        self._in_scene.visible, self._on_disk.visible = not selection.from_disk, selection.from_disk
        widgets.show_node(self.fixed, selection.fixed)
        widgets.show_node(self.moving, selection.moving)
        for name, line in self.lines.items():
            widgets.show_text(line, getattr(selection, name))
        self.lines["out"].placeholderText = "" if selection.from_disk else "optional"
        self.overwrite.checked = selection.overwrite
        self.model.show(selection.model)

    def _chooser(self, name: str) -> Callable[[str], None]:
        return lambda text: self.select(**{name: text})
