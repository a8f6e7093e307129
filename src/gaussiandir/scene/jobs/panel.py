"""The panel for DICOM, 4D and cohorts: its sections, in their order."""

from collections.abc import Iterable
from typing import Any

from gaussiandir.scene.jobs.cohort_section import CohortSection
from gaussiandir.scene.jobs.logic import WorkflowsLogic
from gaussiandir.scene.jobs.radiotherapy_section import RadiotherapySection
from gaussiandir.scene.jobs.report_section import ReportSection
from gaussiandir.scene.jobs.scans_section import ScansSection
from gaussiandir.scene.jobs.sequence_section import SequenceSection
from gaussiandir.scene.panel.displays_section import DisplaysSection
from gaussiandir.scene.panel.module_panel import ModulePanel
from gaussiandir.scene.panel.result_section import ResultSection
from gaussiandir.scene.scene_result import Node


class _Report(ReportSection[WorkflowsLogic]):
    takes_files = True


class WorkflowsPanel(ModulePanel):
    def __init__(self, logic: WorkflowsLogic, layout: Any) -> None:
        self.scans = ScansSection(logic, self.refresh)
        self.result = ResultSection(logic, self.refresh)
        self.displays = DisplaysSection(logic, self.refresh)
        self.displays.widget.collapsed = True
        self.report = _Report(logic, self.refresh)
        self.radiotherapy = RadiotherapySection(logic, self.refresh)
        self.sequence = SequenceSection(logic, self.refresh)
        self.cohort = CohortSection(logic, self.refresh)
        sections = self.scans, self.result, self.displays, self.report, self.radiotherapy, self.sequence, self.cohort
        super().__init__(logic, layout, sections)

    def refresh(self) -> None:
        super().refresh()
        if self.scans.choices.reg.strip():  # The verdict on our result would pass for one on that file.
            self.result.widget.visible = self.displays.widget.visible = False

    def _inputs(self) -> Iterable[Node]:
        return [] if (sequence := self.sequence.choices.sequence) is None else [sequence]
