"""The verdict on a result, and the first things to do with it."""

from functools import partial

import qt
import slicer

from gaussiandir.errors import InputError, worded
from gaussiandir.results.report import worst_status
from gaussiandir.results.summary import report_rows
from gaussiandir.scene.core.logic import CARRIED_TYPES, ModuleLogic
from gaussiandir.scene.core.result import Node
from gaussiandir.scene.core.worker import REGISTRATION
from gaussiandir.scene.form import widgets
from gaussiandir.scene.form.section import Section

_TO_CARRY = "Carried"
_HEADLINES = {
    "ok": "Registered. No check found a problem; still look before you use it.",
    "doubtful": "DOUBTFUL: look closely before you use this result.",
    "failed": "FAILED: do not use this result.",
}
_UNDER_TRANSFORM = (
    "The moving volume was registered as displayed, under a transform that the result does not include. "
    "Use Carry to fixed, or harden that transform before you apply the result."
)
_REDUCED = (
    "This is a large result, shown on a reduced level of {size} voxels: the volumes, the transform and the "
    "displays are coarser than it. Correlation, mutual information and Jacobian are the full result's, in {folder}."
)
_EDITED = "The transform has been inverted or changed. The verdict, the figures and the volumes are from before that."
_NO_FIXED = "The fixed volume is not in the scene, so there is nothing to compare with."
_COMPARISONS = {
    "before": "Blend the fixed volume with the moving volume as it was.",
    "after": "Blend the fixed volume with the deformed moving volume.",
    "overlay": "Show one volume in red and the other in green. Where they match, they are grey.",
    "checkerboard": "Show squares of each volume in turn. Where they match, edges run on.",
    "difference": "Show how the volumes differ. Where they match, it is white.",
    "flicker": "Show the fixed volume and the deformed moving volume in turn. Where they match, nothing moves.",
}


class ResultSection(Section[ModuleLogic]):
    modes = "before", "after", "overlay", "checkerboard"

    def build(self) -> None:
        # The verdict must not be folded away, so this section is not collapsible.
        self.verdict = widgets.label()
        self.result = widgets.node_selector(["vtkMRMLTransformNode"], "The result that is shown.", self._choose_result)
        self.result.addAttribute("vtkMRMLTransformNode", self.logic.displays.result_type.VERSION_KEY)
        self.figures: dict[str, widgets.Widget] = {}
        self.comparisons = {
            name: widgets.button(name.capitalize(), _COMPARISONS[name], partial(self._compare, name))
            for name in self.modes
        }
        for button in self.comparisons.values():
            button.checkable = True
        self.carried = widgets.node_selector(
            CARRIED_TYPES, "Something that lies on the moving volume.", self._choose_carried, "Contours, model, points"
        )
        self.carry = widgets.button("Carry to fixed", "", self._carry)

        self._details = qt.QWidget()
        self._figures_place = widgets.row()
        self._figures_holder: widgets.Widget = None
        details = widgets.form(self._details, indent=0)
        details.addRow(self._figures_place)
        details.addRow(widgets.row(*self.comparisons.values()))
        details.addRow(widgets.row(self.carried, self.carry))
        self.form.addRow(self.verdict)
        self.form.addRow("Result:", self.result)
        self.form.addRow(self._details)

    def refresh(self) -> None:
        self.widget.visible = self.result.nodeCount() > 0
        try:
            result = self.logic.result
        except InputError as error:
            self._details.visible = False
            widgets.show_message(self.verdict, str(error), "doubtful")
            return
        widgets.show_node(self.result, result and result.transform)
        self._details.visible = result is not None
        if result is None:
            widgets.show_message(self.verdict, "")
            return
        report = result.report
        lines = [_HEADLINES[report["status"]], *(worded(text, REGISTRATION.label) for text in report["warnings"])]
        if report["moving"]["under_transform"]:
            lines.append(_UNDER_TRANSFORM)
        if result.is_reduced:
            lines.append(_REDUCED.format(size="×".join(map(str, report["fixed"]["size"])), folder=report["folder"]))
        if result.fixed is None:
            lines.append(_NO_FIXED)
        tone = report["status"]
        if result.was_edited:
            lines, tone = [_EDITED, *lines], worst_status([tone, "doubtful"])
        widgets.show_message(self.verdict, "\n\n".join(lines), tone)
        self._show_figures({name: text for name, text in report_rows(report) if name != "Status"})
        comparison = self.logic.displays.comparison
        for name, button in self.comparisons.items():
            button.checked = name == comparison
        self._refresh_carry()

    def _show_figures(self, rows: dict[str, str]) -> None:
        """Another method's result has other rows."""
        if rows.keys() != self.figures.keys():
            if self._figures_holder is not None:
                self._figures_holder.hide()
                self._figures_holder.deleteLater()
            self._figures_holder = qt.QWidget()
            form = widgets.form(self._figures_holder, indent=0)
            form.setVerticalSpacing(2)
            self.figures = {name: widgets.label() for name in rows}
            for name, figure in self.figures.items():
                form.addRow(f"{name}:", figure)
            self._figures_place.layout().addWidget(self._figures_holder)
        for name, text in rows.items():
            self.figures[name].text = text

    def _refresh_carry(self) -> None:
        node = self.logic.getParameterNode().GetNodeReference(_TO_CARRY)
        widgets.show_node(self.carried, node)
        self.carry.enabled = node is not None
        self.carry.toolTip = (
            "First choose a segmentation, model, point list or volume that lies on the moving volume."
            if node is None
            else "Make a copy that lies on the fixed volume. The original stays as it is."
        )

    def _choose_result(self, transform: Node) -> None:
        kind = self.logic.displays.result_type
        self.attempt(lambda: setattr(self.logic, "result", None if transform is None else kind(transform)))

    def _compare(self, name: str) -> None:
        self.attempt(lambda: self.logic.displays.compare(name))

    def _choose_carried(self, node: Node) -> None:
        self.attempt(lambda: self.logic.getParameterNode().SetNodeReferenceID(_TO_CARRY, node and node.GetID()))

    def _carry(self) -> None:
        def carry() -> None:
            copy = self.logic.carry_to_fixed(self.carried.currentNode())
            widgets.show_message(self.message, f"Made “{copy.GetName()}”.")

        with slicer.util.WaitCursor():
            self.attempt(carry)
