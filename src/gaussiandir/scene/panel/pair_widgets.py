"""The rows that every registration's panel has: the two volumes, and which volumes to make."""

from collections.abc import Callable

from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.widgets import Widget
from gaussiandir.scene.selection import OUTPUTS

VOLUMES = ["vtkMRMLScalarVolumeNode"]
_OUTPUTS = {
    "warped": ("Warped volume", "The moving volume, deformed onto the fixed volume's voxels."),
    "jacobian": ("Jacobian map", "Each fixed voxel's volume in the moving image over its own: 1 is no change."),
    "magnitude": ("Displacement magnitude", "How far each fixed voxel moves, in millimetres."),
}


def add_volume_selectors(form: Widget, select: Callable[..., None]) -> tuple[Widget, Widget]:
    fixed = widgets.node_selector(
        VOLUMES, "The volume that stays where it is.", lambda node: select(fixed=node), "Choose a volume"
    )
    moving = widgets.node_selector(
        VOLUMES, "The volume that is deformed to match.", lambda node: select(moving=node), "Choose a volume"
    )
    form.addRow("Fixed volume:", fixed)
    form.addRow("Moving volume:", moving)
    return fixed, moving


def add_output_boxes(form: Widget, on_choice: Callable[[tuple[str, ...]], object]) -> dict[str, Widget]:
    def choose(_: bool) -> None:
        on_choice(tuple(name for name, box in boxes.items() if box.checked))

    boxes = {name: widgets.check_box(*_OUTPUTS[name], choose) for name in OUTPUTS}
    for number, box in enumerate(boxes.values()):
        form.addRow("" if number else "Also make:", box)
    return boxes
