"""The panel for photographs: its sections, in their order."""

from collections.abc import Iterable
from typing import Any

import qt

from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.module_panel import ModulePanel
from gaussiandir.scene.panel.result_section import ResultSection
from gaussiandir.scene.panel.run_section import RunSection
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.panel.setting_fields import SettingFields
from gaussiandir.scene.panel.show_section import ShowSection
from gaussiandir.scene.retina.displays import FLICKER, MATCHES, MODES
from gaussiandir.scene.retina.inputs_section import InputsSection
from gaussiandir.scene.retina.logic import RetinaLogic
from gaussiandir.scene.retina.markups import MOST_MATCHES
from gaussiandir.scene.retina.photographs import face
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import Node, SceneResult

_FLICKER_MILLISECONDS = 500


class _Run(RunSection[RetinaLogic]):
    button = "Register", "Warp the moving photograph to match the fixed one."
    first_comparison = "checkerboard"

    def shows(self, run: Run[Any]) -> bool:
        return True

    def show_answer(self, run: Run[SceneResult]) -> None:
        super().show_answer(run)
        if run.result is not None:
            face(run.result.fixed)


class _Result(ResultSection):
    modes = MODES


class _Show(ShowSection[RetinaLogic]):
    def add_switches(self) -> None:
        self.switches[MATCHES] = widgets.check_box(
            "Matches",
            f"Up to {MOST_MATCHES} fixed points as crosses, and their warped partners as dots.",
            lambda on: self.attempt(lambda: self.logic.displays.set_matches(on)),
        )
        self.form.addRow(self.switches[MATCHES])


class _Settings(Section[RetinaLogic]):
    def build(self) -> None:
        self.make_collapsible("Settings", collapsed=True)
        self._fields = SettingFields(self.form, RetinaSettings, self._change, without=("method",))
        self.fields = self._fields.fields

    def refresh(self) -> None:
        self._fields.show(self.logic.selection.settings)

    def _change(self, name: str, value: Any) -> None:
        self.select(settings={**self.logic.selection.settings, name: value})


class RetinaPanel(ModulePanel):
    def __init__(self, logic: RetinaLogic, layout: Any) -> None:
        self.volumes = InputsSection(logic, self.refresh)
        self.run = _Run(logic, self.refresh)
        self.result = _Result(logic, self.refresh)
        self.displays = _Show(logic, self.refresh)
        self.settings = _Settings(logic, self.refresh)
        self._is_entered, self._flicker = True, qt.QTimer()
        self._flicker.connect("timeout()", self._flick)
        super().__init__(logic, layout, (self.volumes, self.run, self.result, self.displays, self.settings))

    def set_entered(self, is_entered: bool) -> None:
        """The flicker rests while the user is in another module, which has no button to stop it."""
        self._is_entered = is_entered
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        if not (self._is_entered and self._logic.displays.comparison == FLICKER):
            self._flicker.stop()
        elif not self._flicker.active:
            self._flicker.start(_FLICKER_MILLISECONDS)

    def close(self) -> None:
        super().close()
        self._flicker.stop()
        self._flicker.disconnect("timeout()", self._flick)

    def _flick(self) -> None:
        self.volumes.logic.displays.flick()

    def _inputs(self) -> Iterable[Node]:
        return self.volumes.logic.selection.pair.nodes.values()
