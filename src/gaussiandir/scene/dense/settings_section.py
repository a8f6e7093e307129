"""Every setting of a dense registration, where it runs, and which volumes to make."""

from typing import Any

from gaussiandir.dense.settings import DenseSettings
from gaussiandir.scene.dense import fields
from gaussiandir.scene.dense.logic import DenseLogic
from gaussiandir.scene.dense.selection import CREDENTIALS
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.pair_widgets import add_output_boxes
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.panel.setting_fields import SettingFields

_TITLE = "Settings"


class DenseSettingsSection(Section[DenseLogic]):
    def build(self) -> None:
        self.make_collapsible(_TITLE, collapsed=True)
        self._fields = SettingFields(self.form, DenseSettings, self._change, last=fields.COMPUTER_SETTINGS)
        self.fields = self._fields.fields
        self.memory = fields.memory_line(lambda text: self.select(memory=text))
        self.scheduler = widgets.line(
            "The address of your Dask cluster. Its workers must reach the volumes and the result folder.",
            lambda text: self.select(scheduler=text),
            "none: work on this computer",
        )
        self.form.addRow("Memory:", self.memory)
        self.form.addRow("Scheduler:", self.scheduler)
        self.credentials = {name: self._add_credential(name, label) for name, label in CREDENTIALS.items()}
        self.outputs = add_output_boxes(self.form, lambda chosen: self.select(outputs=chosen))

    def refresh(self) -> None:
        selection = self.logic.selection
        self._fields.show(selection.settings)
        widgets.show_text(self.memory, selection.memory)
        widgets.show_text(self.scheduler, selection.scheduler)
        for name, line in self.credentials.items():
            widgets.show_text(line, getattr(selection, name))
            line.enabled = bool(selection.scheduler.strip())
        for name, box in self.outputs.items():
            box.checked = name in selection.outputs
        # Said in the title, because an address that came with a scene would otherwise act unseen.
        address = selection.scheduler.strip()
        self.widget.text = f"{_TITLE}: on the cluster at {address}" if address else _TITLE

    def _add_credential(self, name: str, label: str) -> widgets.Widget:
        tip = "The path of a PEM file, for a scheduler that asks for TLS credentials."
        line = widgets.line(tip, lambda text: self.select(**{name: text}), "as Dask is configured")
        self.form.addRow(f"{label}:", line)
        return line

    def _change(self, name: str, value: Any) -> None:
        self.select(settings={**self.logic.selection.settings, name: value})
