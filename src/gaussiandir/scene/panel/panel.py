"""The Gaussian panel's sections, in their order."""

from collections.abc import Iterable
from typing import Any

from gaussiandir.scene.jobs.report_section import ReportSection
from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.panel.displays_section import DisplaysSection
from gaussiandir.scene.panel.guidance_section import GuidanceSection
from gaussiandir.scene.panel.module_panel import ModulePanel
from gaussiandir.scene.panel.options_section import OptionsSection
from gaussiandir.scene.panel.result_section import ResultSection
from gaussiandir.scene.panel.run_section import RunSection
from gaussiandir.scene.panel.settings_section import SettingsSection
from gaussiandir.scene.panel.volumes_section import VolumesSection
from gaussiandir.scene.scene_result import Node


class Panel(ModulePanel):
    def __init__(self, logic: RegistrationLogic, layout: Any) -> None:
        self.volumes = VolumesSection(logic, self.refresh)
        self.run = RunSection(logic, self.refresh)
        self.result = ResultSection(logic, self.refresh)
        self.displays = DisplaysSection(logic, self.refresh)
        self.report = ReportSection(logic, self.refresh)
        self.guidance = GuidanceSection(logic, self.refresh, self._refine)
        self.options = OptionsSection(logic, self.refresh)
        self.settings = SettingsSection(logic, self.refresh)
        sections = self.volumes, self.run, self.result, self.displays, self.report
        super().__init__(logic, layout, (*sections, self.guidance, self.options, self.settings))

    def close(self) -> None:
        self.guidance.stop_placing()
        super().close()

    def _refine(self) -> None:
        self.run.attempt(lambda: self.run.logic.start_refining().when_done(self.run.show_answer))

    def _inputs(self) -> Iterable[Node]:
        return self.volumes.logic.selection.nodes.values()
