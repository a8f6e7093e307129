"""What the user has chosen to register, or to train on. Nothing here has been checked, and text is as typed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gaussiandir.scene.choices import Choices, optional_path, typed_path
from gaussiandir.scene.scene_result import Node
from gaussiandir.scene.selection import Selection

SHIPPED_MODELS = SHIPPED, BASELINE = "dense", "voxelmorph"
DEFAULT_MEMORY = "4GiB"
CREDENTIALS = {"tls_ca_file": "TLS authority", "tls_cert": "TLS certificate", "tls_key": "TLS key"}


def model_argument(model: str) -> str:
    return model if model in SHIPPED_MODELS else str(typed_path(model))


@dataclass(frozen=True, kw_only=True)
class DenseSelection(Choices):
    """The volumes are the two paths if `from_disk`, and otherwise the two nodes."""

    KEY = "Selection"
    NODES = "fixed", "moving"

    fixed: Node = None
    moving: Node = None
    from_disk: bool = False
    fixed_path: str = ""
    moving_path: str = ""
    voxel_size: str = ""
    out: str = ""
    overwrite: bool = False
    model: str = SHIPPED
    memory: str = DEFAULT_MEMORY
    scheduler: str = ""
    tls_ca_file: str = ""
    tls_cert: str = ""
    tls_key: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    outputs: tuple[str, ...] = ("warped",)

    @property
    def pair(self) -> Selection:
        """The nodes that are registered, if any, as the Gaussian module would have them."""
        return Selection() if self.from_disk else Selection(fixed=self.fixed, moving=self.moving)

    @property
    def folder(self) -> Path | None:
        return optional_path(self.out)


@dataclass(frozen=True, kw_only=True)
class TrainingSelection(Choices):
    """The `volumes` come before the `paths`. `fine_tune` is the model to start from, or empty."""

    KEY = "Training"
    NODE_LISTS = ("volumes",)

    volumes: tuple[Node, ...] = ()
    paths: tuple[str, ...] = ()
    voxel_size: str = ""
    out: str = ""
    overwrite: bool = False
    fine_tune: str = ""
    memory: str = DEFAULT_MEMORY
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def plot(self) -> Path:
        return Path(f"{typed_path(self.out)}.png")
