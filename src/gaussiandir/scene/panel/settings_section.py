"""Every Gaussian setting, and the user's own presets."""

from functools import partial
from typing import Any

import qt
import slicer

from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.panel.setting_fields import SettingFields
from gaussiandir.settings import Settings

# Each heading goes above the setting named here. A new setting needs no entry.
_HEADINGS = {
    "prealign": "Images",
    "spacing": "Gaussians",
    "steps": "Optimisation",
    "density_interval": "Cloning and pruning",
    "field_spacing": "Saved field",
    "backend": "Computer",
}


class SettingsSection(Section[RegistrationLogic]):
    def build(self) -> None:
        self.make_collapsible("Settings", collapsed=True)
        self._fields = SettingFields(self.form, Settings, self._change, _HEADINGS)
        self.fields = self._fields.fields
        self.save = widgets.button("Save as a preset…", "Keep these settings under a name of your own.", self._save)
        self.delete = widgets.button("Delete the preset", "Only presets of your own can be deleted.", self._delete)
        self.form.addRow(widgets.row(self.save, self.delete))

    def refresh(self) -> None:
        selection = self.logic.selection
        self._fields.show(selection.settings)
        self.delete.enabled = selection.preset in self.logic.presets.own_names()

    def _change(self, name: str, value: Any) -> None:
        self.select(settings={**self.logic.selection.settings, name: value})

    def _save(self) -> None:
        if name := qt.QInputDialog.getText(self.body, "Save as a preset", "Name:").strip():
            self.attempt(partial(self._save_as, name))

    def _save_as(self, name: str) -> None:
        presets, settings = self.logic.presets, Settings().updated(self.logic.selection.settings)
        if presets.path(name).exists() and not slicer.util.confirmOkCancelDisplay("Replace your preset of that name?"):
            return
        path = presets.save(name, settings)
        self.logic.select(preset=name)
        widgets.show_message(self.message, f"Saved as {path}")

    def _delete(self) -> None:
        def delete() -> None:
            selection = self.logic.selection
            self.logic.presets.delete(selection.preset or "")
            self.logic.select(preset=None, settings=selection.settings)

        if slicer.util.confirmOkCancelDisplay("Delete the chosen preset? The settings stay as they are."):
            self.attempt(delete)
