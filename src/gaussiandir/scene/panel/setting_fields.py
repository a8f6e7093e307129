"""A form's rows for a group of settings, generated from their definitions."""

from collections.abc import Callable, Mapping
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.widgets import Widget
from gaussiandir.settings import Defined, Definition, definitions

_AUTOMATIC = "automatic"
_UNIT_WIDTH = 100


class SettingFields:
    def __init__(
        self,
        form: Widget,
        group: type[Defined],
        change: Callable[[str, Any], None],
        headings: Mapping[str, str] | None = None,
        last: tuple[str, ...] = (),
        without: tuple[str, ...] = (),
    ) -> None:
        """Each of the `headings` goes above the setting that it is given for. The settings in `last` end the form."""
        self._definitions = {name: each for name, each in definitions(group).items() if name not in without}
        self._change = change
        self.fields: dict[str, Widget] = {}
        for name in sorted(self._definitions, key=last.__contains__):
            if headings and name in headings:
                heading = widgets.label(headings[name])
                heading.styleSheet = "QLabel { font-weight: bold; }"
                form.addRow(heading)
            self.fields[name] = self._field(name, self._definitions[name])
            unit = widgets.label(self._definitions[name].unit)
            unit.setFixedWidth(_UNIT_WIDTH)
            form.addRow(f"{name.replace('_', ' ').capitalize()}:", widgets.row(self.fields[name], unit))

    def show(self, values: Mapping[str, Any]) -> None:
        for name, definition in self._definitions.items():
            field, value = self.fields[name], values.get(name, definition.default)
            if definition.choices:
                field.currentIndex = field.findText(str(value))
                continue
            if field.text != (text := _as_text(value)) and not (value is None and _means_automatic(field.text)):
                field.text = text
            style = "" if _is_allowed(definition, value) else "QLineEdit { border: 2px solid #b3261e; }"
            if field.styleSheet != style:
                field.styleSheet = style

    def _field(self, name: str, definition: Definition) -> Widget:
        tip = f"{definition.help}.\nUse {definition.allowed}"
        tip += f", or leave it empty for {_AUTOMATIC}." if definition.default is None else "."
        if definition.choices:
            box = widgets.combo_box(tip, lambda row: self._change(name, definition.choices[row]))
            box.addItems(list(definition.choices))
            return box
        # Typed, not spun: ranges run from 1e-6 to 1e30, and a spin box would round what a preset holds.
        placeholder = _AUTOMATIC if definition.default is None else ""
        return widgets.line(tip, lambda text: self._type(name, definition, text), placeholder)

    def _type(self, name: str, definition: Definition, text: str) -> None:
        self._change(name, None if definition.default is None and _means_automatic(text) else text)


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
