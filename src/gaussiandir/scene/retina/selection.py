"""The photographs and the method that the user has chosen, and why they cannot be registered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.scene import checks
from gaussiandir.scene.choices import Choices, optional_path
from gaussiandir.scene.scene_result import Node
from gaussiandir.scene.selection import Selection


@dataclass(frozen=True, kw_only=True)
class RetinaSelection(Choices):
    """Nothing here has been checked, and text is as typed. `settings` are those other than the method."""

    KEY = "Selection"
    NODES = "fixed", "moving"

    fixed: Node = None
    moving: Node = None
    method: str = "gaussian"
    model: str = ""
    matcher: str = ""
    out: str = ""
    overwrite: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def pair(self) -> Selection:
        return Selection(fixed=self.fixed, moving=self.moving)

    @property
    def folder(self) -> Path | None:
        return optional_path(self.out)


def check(selection: RetinaSelection) -> RetinaSettings:
    """Raise an `InputError` for the first problem; otherwise return the settings in their proper types."""
    if missing := [role for role in selection.NODES if getattr(selection, role) is None]:
        raise InputError(f"Choose a {' and a '.join(missing)} photograph.")
    for role in selection.NODES:
        check_photograph(getattr(selection, role), role)
    if selection.fixed is selection.moving:
        raise InputError("The fixed and the moving photograph are the same. Choose two different photographs.")
    settings = RetinaSettings(method=selection.method).updated(selection.settings)
    checks.check_loaded("retinaregcli")
    return settings


def check_photograph(node: Node, role: str) -> None:
    checks.check_in_scene(node, f"{role} photograph")
    image = node.GetImageData() if node.IsA("vtkMRMLScalarVolumeNode") and checks.has_voxels(node) else None
    if image is None or image.GetPointData().GetScalars() is None or image.GetNumberOfScalarComponents() > 4:
        raise InputError(f"“{node.GetName()}” holds no grey or colour image. Choose another {role} photograph.")
    if (slices := image.GetDimensions()[2]) > 1:
        raise InputError(
            f"“{node.GetName()}” has {slices} slices, and a photograph has one. Slicer stacks files with like names: "
            "load it with the Load… button, or with the Single File option of Add Data."
        )
