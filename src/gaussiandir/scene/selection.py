"""What the user has chosen to register with Gaussians."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gaussiandir.scene.choices import Choices
from gaussiandir.scene.scene_result import Node

OUTPUTS = "warped", "jacobian", "magnitude"


@dataclass(frozen=True, kw_only=True)
class Selection(Choices):
    """Nothing here has been checked. `settings` has the values as typed, and `preset` only says where they began."""

    KEY = "Selection"
    NODES = "fixed", "moving", "fixed_mask", "moving_mask", "initial_transform", "fixed_guidance", "moving_guidance"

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
