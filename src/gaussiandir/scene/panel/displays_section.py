"""Switches for the markups that explain a result."""

import qt

from gaussiandir.errors import InputError
from gaussiandir.scene.displays.switchboard import LEAST_DENSITY, MOST_DENSITY
from gaussiandir.scene.module_logic import FIXED_POINTS, MOVING_POINTS, ModuleLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.landmark_list import LandmarkList
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.scene_result import Node

_POINT_LISTS = ["vtkMRMLMarkupsFiducialNode"]
_INDENT = 22
_SWITCHES = {
    "control_points": ("Control points", "The Gaussians, as spheres or ellipsoids, and their motion."),
    "field_arrows": ("Field arrows", "The motion from the fixed volume to the moving one, coloured by length."),
    "landmark_errors": ("Landmark errors", "How far the result is from landmarks that you marked in both volumes."),
    "intensity_error": ("Intensity error", "Where the deformed moving volume still differs from the fixed one."),
}


class DisplaysSection(Section[ModuleLogic]):
    anchors: widgets.Widget
    has_control_points = True

    def build(self) -> None:
        self.make_collapsible("Show", collapsed=False)
        actions = {
            "control_points": lambda on: self.attempt(lambda: self.logic.displays.set_control_points(on)),
            "field_arrows": lambda on: self._set_arrows(on, self.anchors.currentNode()),
            "landmark_errors": self._switch_landmarks,
            "intensity_error": lambda on: self.attempt(lambda: self.logic.displays.set_intensity_error(on)),
        }
        self.switches = {name: widgets.check_box(*_SWITCHES[name], action) for name, action in actions.items()}
        self._arrow_options, self._landmark_options = self._build_arrow_options(), self._build_landmark_options()
        self._wants_landmarks = False
        self.form.addRow(self.switches["control_points"])
        self.switches["control_points"].visible = self.has_control_points
        self.form.addRow(self.switches["intensity_error"])
        self.form.addRow(self.switches["field_arrows"])
        self.form.addRow(self._arrow_options)
        self.form.addRow(self.switches["landmark_errors"])
        self.form.addRow(self._landmark_options)

    def refresh(self) -> None:
        displays, parameters = self.logic.displays, self.logic.getParameterNode()
        self.widget.visible = has_result = self._has_result()
        if not has_result:
            self._wants_landmarks = False
            if displays.comparison or any(map(displays.is_on, _SWITCHES)):
                displays.follow(None)  # Its transform was deleted.
        for name, switch in self.switches.items():
            switch.checked = displays.is_on(name)

        self._arrow_options.visible = displays.is_on("field_arrows")
        widgets.show_node(self.anchors, parameters.GetNodeReference("Displays.Anchors"))
        self.density.enabled = self.anchors.currentNode() is None
        for spin, value in (self.density, displays.arrow_density), (self.scale, displays.arrow_scale):
            if spin.value != value:
                spin.blockSignals(True)
                spin.value = value
                spin.blockSignals(False)

        is_mapped = displays.is_on("landmark_errors")
        self.switches["landmark_errors"].checked = self._landmark_options.visible = is_mapped or self._wants_landmarks
        for role, selector in self.landmarks.items():
            widgets.show_node(selector, parameters.GetNodeReference(f"Displays.{role}" if is_mapped else role))
        self.errors.show(displays.landmark_rows(), displays.landmarks_left_out())

    def _has_result(self) -> bool:
        try:
            return self.logic.result is not None
        except InputError:
            return False

    def _build_arrow_options(self) -> widgets.Widget:
        self.density, self.scale = qt.QSpinBox(), qt.QDoubleSpinBox()
        self.density.setRange(LEAST_DENSITY, MOST_DENSITY)
        self.density.suffix = " across"
        self.density.toolTip = "The number of arrows along the fixed volume's longest side."
        self.scale.decimals = 1
        self.scale.setRange(0.1, 100)
        self.scale.singleStep = 0.5
        self.scale.suffix = " × true length"
        self.scale.toolTip = "Lengthens the arrows. Their colours still give the true length."
        for spin, signal in (self.density, "valueChanged(int)"), (self.scale, "valueChanged(double)"):
            spin.keyboardTracking = False
            spin.connect(signal, lambda _: self._set_arrows(True, self.anchors.currentNode()))
        self.anchors = widgets.node_selector(
            _POINT_LISTS, "Where the arrows start.", lambda node: self._set_arrows(True, node), "A regular grid"
        )
        holder = qt.QWidget()
        form = widgets.form(holder, indent=_INDENT)
        form.addRow("Start at:", self.anchors)
        form.addRow("Density:", self.density)
        form.addRow("Scale:", self.scale)
        return holder

    def _build_landmark_options(self) -> widgets.Widget:
        holder = qt.QWidget()
        form = widgets.form(holder, indent=_INDENT)
        self.landmarks = {}
        for role, volume in (FIXED_POINTS, "fixed"), (MOVING_POINTS, "moving"):
            tip = f"Landmarks in the {volume} volume. The two lists pair up by row."
            self.landmarks[role] = widgets.node_selector(
                _POINT_LISTS, tip, lambda _: self._switch_landmarks(True), "Choose a point list"
            )
            form.addRow(f"{volume.capitalize()} points:", self.landmarks[role])
        self.errors = LandmarkList(lambda row: self.attempt(lambda: self.logic.displays.jump_to_landmark(row)))
        form.addRow(self.errors.summary)
        form.addRow(self.errors.table)
        return holder

    def _set_arrows(self, on: bool, anchors: Node) -> None:
        options = {"density": self.density.value, "scale": self.scale.value, "anchors": anchors}
        self.attempt(lambda: self.logic.displays.set_field_arrows(on, **options))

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
