"""The choices that every registration needs."""

import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.pair_widgets import add_volume_selectors
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.presets import DEFAULT
from gaussiandir.scene.selection import Selection
from gaussiandir.settings import Settings, definitions


class VolumesSection(Section[RegistrationLogic]):
    def build(self) -> None:
        self.fixed, self.moving = add_volume_selectors(self.form, self.select)
        self.preset = widgets.combo_box("Settings for a kind of image. See them under Settings.", self._choose_preset)
        self.fast = widgets.check_box("Fast", f"{definitions()['effort'].help}.", self._choose_effort)
        self.phantom = widgets.button(
            "Try it on a breathing phantom", "Make two chest scans whose true motion is known.", self._load_phantom
        )
        self._presets: list[str] = []
        self.form.addRow("Preset:", widgets.row(self.preset, self.fast))
        self.form.addRow(self.phantom)

    def refresh(self) -> None:
        selection = self.logic.selection
        widgets.show_node(self.fixed, selection.fixed)
        widgets.show_node(self.moving, selection.moving)
        self.phantom.visible = selection.fixed is None or selection.moving is None
        self.fast.checked = selection.settings.get("effort") == "fast"
        self._presets = self.logic.presets.names()
        name = selection.preset or DEFAULT
        if name in self._presets and self._is_unchanged(selection):
            widgets.show_choices(self.preset, self._presets, self._presets.index(name))
        else:
            widgets.show_choices(self.preset, [*self._presets, f"{name} (changed)"], len(self._presets))

    def _is_unchanged(self, selection: Selection) -> bool:
        try:
            return Settings().updated(selection.settings) == self.logic.presets.load(selection.preset)
        except InputError:
            return False

    def _choose_preset(self, row: int) -> None:
        if row < len(self._presets):
            self.select(preset=self._presets[row])

    def _choose_effort(self, fast: bool) -> None:
        self.select(settings={**self.logic.selection.settings, "effort": "fast" if fast else "full"})

    def _load_phantom(self) -> None:
        with slicer.util.WaitCursor():
            self.attempt(self.logic.load_phantom)
