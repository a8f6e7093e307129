"""What the user has chosen to register, and how that is kept on the module's parameter node."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from gaussiandir.scene.scene_result import Node

FORMAT_VERSION = 1
OUTPUTS = "warped", "jacobian", "magnitude"

_CHOICES = "Selection"
_REFERENCES = {
    "fixed": "Selection.Fixed",
    "moving": "Selection.Moving",
    "fixed_mask": "Selection.FixedMask",
    "moving_mask": "Selection.MovingMask",
    "initial_transform": "Selection.InitialTransform",
    "fixed_guidance": "Selection.FixedGuidance",
    "moving_guidance": "Selection.MovingGuidance",
}
_VALUES = "fixed_segment", "moving_segment", "preset", "settings", "outputs"


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Nothing here has been checked. `settings` has the values as typed, and `preset` only says where they began."""

    fixed: Node = None
    moving: Node = None
    fixed_mask: Node = None
    fixed_segment: str = ""
    moving_mask: Node = None
    moving_segment: str = ""
    initial_transform: Node = None
    fixed_guidance: Node = None
    moving_guidance: Node = None
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    outputs: tuple[str, ...] = ("warped",)

    @property
    def nodes(self) -> dict[str, Node]:
        """The chosen nodes, by what a message calls them."""
        named = {
            "fixed volume": self.fixed,
            "moving volume": self.moving,
            "fixed mask": self.fixed_mask,
            "moving mask": self.moving_mask,
            "initial transform": self.initial_transform,
            "fixed guidance": self.fixed_guidance,
            "moving guidance": self.moving_guidance,
        }
        return {role: node for role, node in named.items() if node is not None}

    @classmethod
    def read(cls, parameter_node: Node) -> Self:
        stored = json.loads(parameter_node.GetParameter(_CHOICES) or "{}")
        values = {name: stored[name] for name in _VALUES if name in stored}
        if "outputs" in values:
            values["outputs"] = tuple(values["outputs"])
        return cls(**values, **{name: parameter_node.GetNodeReference(role) for name, role in _REFERENCES.items()})

    def write(self, parameter_node: Node) -> None:
        values = json.dumps({"format_version": FORMAT_VERSION} | {name: getattr(self, name) for name in _VALUES})
        was_modifying = parameter_node.StartModify()
        parameter_node.SetParameter(_CHOICES, values)
        for name, role in _REFERENCES.items():
            node = getattr(self, name)
            parameter_node.SetNodeReferenceID(role, None if node is None else node.GetID())
        parameter_node.EndModify(was_modifying)
