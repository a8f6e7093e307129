"""The dense network's panel: its sections, in their order."""

from collections.abc import Iterable
from typing import Any

import slicer

from gaussiandir.scene.dense.inputs_section import InputsSection
from gaussiandir.scene.dense.logic import DenseLogic
from gaussiandir.scene.dense.settings_section import DenseSettingsSection
from gaussiandir.scene.dense.training_section import TrainingSection
from gaussiandir.scene.panel.displays_section import DisplaysSection
from gaussiandir.scene.panel.module_panel import ModulePanel
from gaussiandir.scene.panel.path_fields import ask_for_folder, browse_button
from gaussiandir.scene.panel.result_section import ResultSection
from gaussiandir.scene.panel.run_section import RunSection
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import Node, SceneResult


class _Run(RunSection[DenseLogic]):
    def build(self) -> None:
        super().build()
        self.open = browse_button("Open an earlier result…", "Choose a result folder.", ask_for_folder, self._open)
        self.form.addRow(self.open)

    def refresh(self) -> None:
        super().refresh()
        self.open.enabled = self.logic.running is None

    def show_answer(self, run: Run[SceneResult]) -> None:
        fixed = run.result and run.result.fixed
        if fixed not in (None, self.logic.selection.fixed) and slicer.app.layoutManager() is not None:
            slicer.util.setSliceViewerLayers(
                background=fixed, fit=True
            )  # It is new to the scene, and may lie anywhere.
        super().show_answer(run)

    def _open(self, folder: str) -> None:
        self.attempt(lambda: self.logic.start_opening(folder).when_done(self.show_answer))


class _Result(ResultSection):
    modes = "before", "after", "overlay", "difference"


class _Displays(DisplaysSection):
    has_control_points = False


class DensePanel(ModulePanel):
    def __init__(self, logic: DenseLogic, layout: Any) -> None:
        self.volumes = InputsSection(logic, self.refresh)
        self.run = _Run(logic, self.refresh)
        self.result = _Result(logic, self.refresh)
        self.displays = _Displays(logic, self.refresh)
        self.settings = DenseSettingsSection(logic, self.refresh)
        self.training = TrainingSection(logic, self.refresh)
        sections = self.volumes, self.run, self.result, self.displays, self.settings, self.training
        super().__init__(logic, layout, sections)

    def _inputs(self) -> Iterable[Node]:
        logic = self.volumes.logic
        return *logic.selection.pair.nodes.values(), *logic.training.volumes
