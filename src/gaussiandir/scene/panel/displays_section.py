"""Switches for the markups that explain a result."""

import qt

from gaussiandir.scene.displays.switchboard import LEAST_DENSITY, MOST_DENSITY
from gaussiandir.scene.module_logic import ModuleLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.show_section import INDENT, POINT_LISTS, ShowSection
from gaussiandir.scene.scene_result import Node

_SWITCHES = {
    "control_points": ("Control points", "The Gaussians, as spheres or ellipsoids, and their motion."),
    "field_arrows": ("Field arrows", "The motion from the fixed volume to the moving one, coloured by length."),
    "intensity_error": ("Intensity error", "Where the deformed moving volume still differs from the fixed one."),
}


class DisplaysSection(ShowSection[ModuleLogic]):
    anchors: widgets.Widget
    has_control_points = True

    def add_switches(self) -> None:
        actions = {
            "control_points": lambda on: self.attempt(lambda: self.logic.displays.set_control_points(on)),
            "field_arrows": lambda on: self._set_arrows(on, self.anchors.currentNode()),
            "intensity_error": lambda on: self.attempt(lambda: self.logic.displays.set_intensity_error(on)),
        }
        self.switches |= {name: widgets.check_box(*_SWITCHES[name], action) for name, action in actions.items()}
        self._arrow_options = self._build_arrow_options()
        self.form.addRow(self.switches["control_points"])
        self.form.addRow(self.switches["intensity_error"])
        self.form.addRow(self.switches["field_arrows"])
        self.form.addRow(self._arrow_options)

    def refresh(self) -> None:
        super().refresh()
        displays, parameters = self.logic.displays, self.logic.getParameterNode()
        result = self._result()
        self.switches["control_points"].visible = self.has_control_points and not (result and result.is_linear)
        self._arrow_options.visible = displays.is_on("field_arrows")
        widgets.show_node(self.anchors, parameters.GetNodeReference("Displays.Anchors"))
        self.density.enabled = self.anchors.currentNode() is None
        for spin, value in (self.density, displays.arrow_density), (self.scale, displays.arrow_scale):
            if spin.value != value:
                spin.blockSignals(True)
                spin.value = value
                spin.blockSignals(False)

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
            POINT_LISTS, "Where the arrows start.", lambda node: self._set_arrows(True, node), "A regular grid"
        )
        holder = qt.QWidget()
        form = widgets.form(holder, indent=INDENT)
        form.addRow("Start at:", self.anchors)
        form.addRow("Density:", self.density)
        form.addRow("Scale:", self.scale)
        return holder

    def _set_arrows(self, on: bool, anchors: Node) -> None:
        options = {"density": self.density.value, "scale": self.scale.value, "anchors": anchors}
        self.attempt(lambda: self.logic.displays.set_field_arrows(on, **options))
