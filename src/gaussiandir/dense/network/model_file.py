"""The dense networks' files: shipped weights, trained models and training checkpoints."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gaussiandir.dense.network.architectures import ARCHITECTURES, FirstDenseDeformation, Network
from gaussiandir.io.weights import WeightsFormat

ModelSource = str | os.PathLike[str] | None

_SHIPPED = Path(__file__).with_name("weights")
_KINDS: list[type[Network]] = [*ARCHITECTURES.values(), FirstDenseDeformation]
_LAYOUTS = {(kind.architecture, kind.layout): kind for kind in _KINDS}
_FORMAT = WeightsFormat(
    "gaussiandir.dense",
    2,
    "Give a file that `gaussiandir dense train` wrote, or leave the model out to use the shipped one.",
)


def model_path(source: ModelSource) -> Path:
    """An architecture's name stands for its shipped weights."""
    name = "dense" if source is None else source
    return _SHIPPED / f"{name}.safetensors" if isinstance(name, str) and name in ARCHITECTURES else Path(name)


def encoded(network: Network, notes: Mapping[str, Any], extra: Mapping[str, Tensor] | None = None) -> bytes:
    named = {f"network.{name}": value for name, value in network.state_dict().items()} | dict(extra or {})
    return _FORMAT.encoded(named, {"architecture": network.architecture, "layout": network.layout, **notes})


def is_checkpoint(start: bytes) -> bool:
    """From a file's first bytes, so that one which is cut off or damaged further on still counts."""
    return start[8:9] == b"{" and b"gaussiandir.dense" in start and b"recipe" in start


def read_model(source: ModelSource) -> tuple[Network, dict[str, Any], dict[str, Tensor]]:
    """The network, ready for use, with the file's notes and its other tensors."""
    with _FORMAT.opened(model_path(source)) as (tensors, notes):
        network = _LAYOUTS[notes["architecture"], notes.get("layout", 1)]()
        network.load_state_dict({name: tensors.pop(f"network.{name}") for name in network.state_dict()})
    return network.to(memory_format=torch.channels_last_3d).eval(), notes, tensors  # type: ignore[call-overload]
