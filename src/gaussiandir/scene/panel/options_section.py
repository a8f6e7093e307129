"""Masks, an initial transform, and which volumes to make."""

from functools import partial

from gaussiandir.results.report import ROLES
from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.pair_widgets import add_output_boxes
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.scene_result import Node

_TITLE = "Masks, initial transform and outputs"
_MASKS = "vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"


class OptionsSection(Section[RegistrationLogic]):
    def build(self) -> None:
        self.make_collapsible(_TITLE, collapsed=True)
        self.masks, self.segments = {}, {}
        for role in ROLES:
            tip = f"Only this part of the {role} volume is matched."
            self.masks[role] = widgets.node_selector(_MASKS, tip, partial(self._choose_mask, role))
            self.segments[role] = widgets.combo_box("The segment to use.", partial(self._choose_segment, role))
            self.form.addRow(f"{role.capitalize()} mask:", widgets.row(self.masks[role], self.segments[role]))
        self.initial_transform = widgets.node_selector(
            ["vtkMRMLTransformNode"],
            "A transform that would bring the moving volume roughly onto the fixed one. The result includes it.",
            lambda node: self.select(initial_transform=node),
        )
        self.form.addRow("Initial transform:", self.initial_transform)
        self.outputs = add_output_boxes(self.form, lambda chosen: self.select(outputs=chosen))

    def refresh(self) -> None:
        selection = self.logic.selection
        for role in ROLES:
            mask, chosen = getattr(selection, f"{role}_mask"), getattr(selection, f"{role}_segment")
            widgets.show_node(self.masks[role], mask)
            segments = _segments_of(mask)
            rows = [row for row, id_and_name in enumerate(segments.items()) if chosen in id_and_name]
            current = rows[0] if rows else 0 if len(segments) == 1 and not chosen else -1
            widgets.show_choices(self.segments[role], list(segments.values()), current)
            self.segments[role].visible = bool(segments)
        widgets.show_node(self.initial_transform, selection.initial_transform)
        for name, box in self.outputs.items():
            box.checked = name in selection.outputs
        # Said in the title, because a forgotten mask would otherwise act unseen.
        in_use = [role for role in selection.nodes if not role.endswith(("volume", "guidance"))]
        self.widget.text = f"Using: {', '.join(in_use)}" if in_use else _TITLE

    def _choose_mask(self, role: str, mask: Node) -> None:
        self.select(**{f"{role}_mask": mask, f"{role}_segment": next(iter(_segments_of(mask)), "")})

    def _choose_segment(self, role: str, row: int) -> None:
        self.select(**{f"{role}_segment": list(_segments_of(self.masks[role].currentNode()))[row]})


def _segments_of(mask: Node) -> dict[str, str]:
    """Their names, by ID."""
    if mask is None or not mask.IsA("vtkMRMLSegmentationNode"):
        return {}
    segmentation = mask.GetSegmentation()
    return {each: segmentation.GetSegment(each).GetName() for each in segmentation.GetSegmentIDs()}
