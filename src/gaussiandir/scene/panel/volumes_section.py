"""The choices that every registration needs."""

from dataclasses import asdict
from functools import partial

import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.pair_widgets import add_volume_selectors
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.presets import DEFAULT, PURPOSE
from gaussiandir.scene.selection import Selection
from gaussiandir.settings import Settings, definitions


class VolumesSection(Section[RegistrationLogic]):
    def build(self) -> None:
        self.fixed, self.moving = add_volume_selectors(self.form, self.select)
        self.preset = widgets.combo_box(
            "Automatic goes by the images. A preset holds settings for one kind of image.", self._choose_preset
        )
        self.fast = widgets.check_box("Fast", f"{definitions()['effort'].help}.", self._choose_effort)
        self.phantom = widgets.button(
            "Try it on a breathing phantom", "Make two chest scans whose true motion is known.", self._load_phantom
        )
        self._presets: list[str] = []
        self.form.addRow("Preset:", widgets.row(self.preset, self.fast))
        self.purpose = {}
        for name, texts in PURPOSE.items():
            self.purpose[name] = widgets.combo_box(f"{definitions()[name].help}.", partial(self._choose_purpose, name))
            self.purpose[name].addItems(list(texts.values()))
            self.form.addRow(f"{name.capitalize()}:", self.purpose[name])
        self.form.addRow(self.phantom)

    def refresh(self) -> None:
        selection = self.logic.selection
        widgets.show_node(self.fixed, selection.fixed)
        widgets.show_node(self.moving, selection.moving)
        self.phantom.visible = selection.fixed is None or selection.moving is None
        self.fast.checked = selection.settings.get("effort") == "fast"
        for setting, texts in PURPOSE.items():
            value = selection.settings.get(setting, definitions()[setting].default)
            self.purpose[setting].currentIndex = self.purpose[setting].findText(texts.get(value, ""))
        presets = self.logic.presets
        self._presets = presets.names()
        name = selection.preset if selection.preset and not presets.means_none(selection.preset) else DEFAULT
        if name in self._presets and self._is_unchanged(selection):
            widgets.show_choices(self.preset, self._presets, self._presets.index(name))
        else:
            widgets.show_choices(self.preset, [*self._presets, f"{name} (changed)"], len(self._presets))

    def _is_unchanged(self, selection: Selection) -> bool:
        presets = self.logic.presets
        try:
            shown = Settings().updated(selection.settings)
            return shown == presets.load(selection.preset).updated(self._purpose_with(selection.preset))
        except InputError:
            return False

    def _choose_preset(self, row: int) -> None:
        def choose() -> None:
            name = self._presets[row] if row else None
            self.logic.select(preset=name, settings=asdict(self.logic.presets.load(name)) | self._purpose_with(name))

        if row < len(self._presets):
            self.attempt(choose)

    def _purpose_with(self, preset: str | None) -> dict[str, str]:
        chosen = {name: value for name, value in self.logic.selection.settings.items() if name in PURPOSE}
        return chosen | self.logic.presets.purpose(preset)

    def _choose_purpose(self, name: str, row: int) -> None:
        self.select(settings={**self.logic.selection.settings, name: list(PURPOSE[name])[row]})

    def _choose_effort(self, fast: bool) -> None:
        self.select(settings={**self.logic.selection.settings, "effort": "fast" if fast else "full"})

    def _load_phantom(self) -> None:
        with slicer.util.WaitCursor():
            self.attempt(self.logic.load_phantom)
