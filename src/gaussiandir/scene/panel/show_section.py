"""What every panel's switches have: they come with a result, and end with its landmark errors."""

import qt

from gaussiandir.errors import InputError
from gaussiandir.scene.module_logic import FIXED_POINTS, MOVING_POINTS
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.landmark_list import LandmarkList
from gaussiandir.scene.panel.section import Logic, Section
from gaussiandir.scene.scene_result import SceneResult

POINT_LISTS = ["vtkMRMLMarkupsFiducialNode"]
INDENT = 22
_LANDMARKS = "Landmark errors", "How far the result is from landmarks that you marked in both volumes."


class ShowSection(Section[Logic]):
    def build(self) -> None:
        self.make_collapsible("Show", collapsed=False)
        self.switches = {"landmark_errors": widgets.check_box(*_LANDMARKS, self._switch_landmarks)}
        self._landmark_options, self._wants_landmarks = self._build_landmark_options(), False
        self.add_switches()
        self.form.addRow(self.switches["landmark_errors"])
        self.form.addRow(self._landmark_options)

    def add_switches(self) -> None:
        """Put the other displays' check boxes in `switches` and in the form."""
        raise NotImplementedError

    def refresh(self) -> None:
        displays, parameters = self.logic.displays, self.logic.getParameterNode()
        self.widget.visible = has_result = self._result() is not None
        if not has_result:
            self._wants_landmarks = False
            if displays.comparison or any(map(displays.is_on, self.switches)):
                displays.follow(None)  # Its transform was deleted.
        for name, switch in self.switches.items():
            switch.checked = displays.is_on(name)

        is_mapped = displays.is_on("landmark_errors")
        self.switches["landmark_errors"].checked = self._landmark_options.visible = is_mapped or self._wants_landmarks
        for role, selector in self.landmarks.items():
            widgets.show_node(selector, parameters.GetNodeReference(f"Displays.{role}" if is_mapped else role))
        self.errors.show(displays.landmark_rows(), displays.landmarks_left_out())

    def _result(self) -> SceneResult | None:
        try:
            return self.logic.result
        except InputError:
            return None

    def _build_landmark_options(self) -> widgets.Widget:
        holder = qt.QWidget()
        form = widgets.form(holder, indent=INDENT)
        self.landmarks = {}
        for role, volume in (FIXED_POINTS, "fixed"), (MOVING_POINTS, "moving"):
            tip = f"Landmarks in the {volume} volume. The two lists pair up by row."
            self.landmarks[role] = widgets.node_selector(
                POINT_LISTS, tip, lambda _: self._switch_landmarks(True), "Choose a point list"
            )
            form.addRow(f"{volume.capitalize()} points:", self.landmarks[role])
        unit = self.logic.displays.result_type.UNIT
        self.errors = LandmarkList(lambda row: self.attempt(lambda: self.logic.displays.jump_to_landmark(row)), unit)
        form.addRow(self.errors.summary)
        form.addRow(self.errors.table)
        return holder

    def _switch_landmarks(self, on: bool) -> None:
        """The switch stays on while the lists are missing or refused, so that the user can choose them."""
        lists = {role: selector.currentNode() for role, selector in self.landmarks.items()}

        def switch() -> None:
            self._wants_landmarks = on
            for role, node in lists.items():
                self.logic.getParameterNode().SetNodeReferenceID(role, None if node is None else node.GetID())
            self.logic.displays.set_landmark_errors(False)
            if on and None not in lists.values():
                self.logic.displays.set_landmark_errors(True, *lists.values())
                self._wants_landmarks = False

        self.attempt(switch)
