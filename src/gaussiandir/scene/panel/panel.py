"""The sections in their order, kept in step with the scene."""

from typing import Any

import qt
import slicer
import vtk

from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.displays_section import DisplaysSection
from gaussiandir.scene.panel.guidance_section import GuidanceSection
from gaussiandir.scene.panel.options_section import OptionsSection
from gaussiandir.scene.panel.result_section import ResultSection
from gaussiandir.scene.panel.run_section import RunSection
from gaussiandir.scene.panel.settings_section import SettingsSection
from gaussiandir.scene.panel.volumes_section import VolumesSection

NOTICE = "Research software, not a medical device."
_RUNNING_MILLISECONDS = 100


class Panel:
    def __init__(self, logic: RegistrationLogic, layout: Any) -> None:
        self._logic = logic
        self.volumes = VolumesSection(logic, self.refresh)
        self.run = RunSection(logic, self.refresh)
        self.result = ResultSection(logic, self.refresh)
        self.displays = DisplaysSection(logic, self.refresh)
        self.guidance = GuidanceSection(logic, self.refresh, self.run.refine)
        self.options = OptionsSection(logic, self.refresh)
        self.settings = SettingsSection(logic, self.refresh)
        self._sections = self.volumes, self.run, self.result, self.displays, self.guidance, self.options, self.settings
        for section in self._sections:
            layout.addWidget(section.widget)
        layout.addStretch(1)
        layout.addWidget(widgets.label(NOTICE))

        # Events come in bursts, and while the scene is half changed, so one refresh follows them all.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)
        self._observers: dict[tuple[Any, int], int] = {}
        self.refresh()

    def refresh(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            self._timer.start(_RUNNING_MILLISECONDS)
            return
        is_running = self._logic.running is not None
        for section in self._sections:
            section.refresh()
            section.body.enabled = section is self.run or not is_running
        self._observe(self._events())
        if is_running:
            self._timer.start(_RUNNING_MILLISECONDS)

    def close(self) -> None:
        if run := self._logic.running:
            run.cancel()
        self.guidance.stop_placing()
        self._observe(set())
        self._timer.stop()
        self._timer.disconnect("timeout()", self.refresh)

    def _events(self) -> set[tuple[Any, int]]:
        scene, parameters, segments = slicer.mrmlScene, self._logic.getParameterNode(), slicer.vtkSegmentation
        points, mouse = slicer.vtkMRMLMarkupsNode, slicer.app.applicationLogic().GetInteractionNode()
        of_scene = scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndCloseEvent, scene.EndImportEvent
        of_parameters = (
            vtk.vtkCommand.ModifiedEvent,
            parameters.ReferenceAddedEvent,
            parameters.ReferenceModifiedEvent,
            parameters.ReferenceRemovedEvent,
        )
        of_inputs = (
            vtk.vtkCommand.ModifiedEvent,
            slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
            slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
            segments.SegmentAdded,
            segments.SegmentRemoved,
            segments.SegmentModified,
            points.PointPositionDefinedEvent,
            points.PointPositionUndefinedEvent,
            points.PointRemovedEvent,
        )
        subjects: list[tuple[Any, tuple[int, ...]]] = [(scene, of_scene), (parameters, of_parameters)]
        subjects.append((mouse, (mouse.InteractionModeChangedEvent,)))
        subjects += [(node, of_inputs) for node in self._logic.selection.nodes.values()]
        return {(subject, event) for subject, events in subjects for event in events}

    def _observe(self, wanted: set[tuple[Any, int]]) -> None:
        for subject, event in self._observers.keys() - wanted:
            subject.RemoveObserver(self._observers.pop((subject, event)))
        for subject, event in wanted - self._observers.keys():
            self._observers[subject, event] = subject.AddObserver(event, self._refresh_soon)

    def _refresh_soon(self, *_: object) -> None:
        self._timer.start(0)
