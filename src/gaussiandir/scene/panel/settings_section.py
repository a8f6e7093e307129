"""Every setting, generated from its definition, and the user's own presets."""

from functools import partial
from typing import Any

import qt
import slicer

from gaussiandir.definition import Definition
from gaussiandir.errors import InputError
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.panel.widgets import Widget
from gaussiandir.settings import Settings, definitions

# Each heading goes above the setting named here. A new setting needs no entry.
_HEADINGS = {
    "prealign": "Images",
    "spacing": "Gaussians",
    "steps": "Optimisation",
    "density_interval": "Cloning and pruning",
    "field_spacing": "Saved field",
    "backend": "Computer",
}
_AUTOMATIC = "automatic"
_UNIT_WIDTH = 100


class SettingsSection(Section):
    def build(self) -> None:
        self.make_collapsible("Settings", collapsed=True)
        self.fields: dict[str, Widget] = {}
        for name, definition in definitions().items():
            if name in _HEADINGS:
                heading = widgets.label(_HEADINGS[name])
                heading.styleSheet = "QLabel { font-weight: bold; }"
                self.form.addRow(heading)
            self.fields[name] = self._field(name, definition)
            unit = widgets.label(definition.unit)
            unit.setFixedWidth(_UNIT_WIDTH)
            self.form.addRow(f"{name.replace('_', ' ').capitalize()}:", widgets.row(self.fields[name], unit))
        self.save = widgets.button("Save as a preset…", "Keep these settings under a name of your own.", self._save)
        self.delete = widgets.button("Delete the preset", "Only presets of your own can be deleted.", self._delete)
        self.form.addRow(widgets.row(self.save, self.delete))

    def refresh(self) -> None:
        selection = self.logic.selection
        for name, definition in definitions().items():
            field, value = self.fields[name], selection.settings.get(name, definition.default)
            if definition.choices:
                field.currentIndex = field.findText(str(value))
                continue
            if field.text != (text := _as_text(value)) and not (value is None and _means_automatic(field.text)):
                field.text = text
            style = "" if _is_allowed(definition, value) else "QLineEdit { border: 2px solid #b3261e; }"
            if field.styleSheet != style:
                field.styleSheet = style
        self.delete.enabled = selection.preset in self.logic.presets.own_names()

    def _field(self, name: str, definition: Definition) -> Widget:
        tip = f"{definition.help}.\nUse {definition.allowed}"
        tip += f", or leave it empty for {_AUTOMATIC}." if definition.default is None else "."
        if definition.choices:
            box = widgets.combo_box(tip, lambda row: self._change(name, definition.choices[row]))
            box.addItems(list(definition.choices))
            return box
        # Typed, not spun: ranges run from 1e-6 to 1e30, and a spin box would round what a preset holds.
        line = qt.QLineEdit()
        line.toolTip = tip
        line.placeholderText = _AUTOMATIC if definition.default is None else ""
        line.connect("textEdited(QString)", lambda text: self._type(name, definition, text))
        return line

    def _type(self, name: str, definition: Definition, text: str) -> None:
        self._change(name, None if definition.default is None and _means_automatic(text) else text)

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


def _means_automatic(text: str) -> bool:
    return text.strip().lower() in ("", _AUTOMATIC)


def _as_text(value: Any) -> str:
    """Typed text stays as typed, and a number loses no digit."""
    return "" if value is None else value if isinstance(value, str) else repr(value).removesuffix(".0")


def _is_allowed(definition: Definition, value: Any) -> bool:
    try:
        definition.checked("", value)
    except InputError:
        return False
    return True
