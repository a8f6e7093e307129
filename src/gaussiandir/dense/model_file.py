"""Networks and training checkpoints as safetensors files, which hold numbers and text but never code."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gaussiandir.dense.network import ARCHITECTURES, Network
from gaussiandir.errors import InputError

FORMAT_VERSION = 1
ModelSource = str | os.PathLike[str] | None

_KEY = "gaussiandir.dense"
_SHIPPED = Path(__file__).with_name("weights")
_REMEDY = "Give a file that `gaussiandir dense train` wrote, or leave the model out to use the shipped one."


def model_path(source: ModelSource) -> Path:
    """An architecture's name stands for its shipped weights."""
    name = "dense" if source is None else source
    return _SHIPPED / f"{name}.safetensors" if isinstance(name, str) and name in ARCHITECTURES else Path(name)


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256(save(dict(tensors))).hexdigest()


def encoded(network: Network, notes: Mapping[str, Any], extra: Mapping[str, Tensor] | None = None) -> bytes:
    named = {f"network.{name}": value for name, value in network.state_dict().items()} | dict(extra or {})
    tensors = {name: value.detach().cpu().contiguous() for name, value in named.items()}
    header = {"format_version": FORMAT_VERSION, "architecture": network.architecture, "checksum": _checksum(tensors)}
    return save(tensors, {_KEY: json.dumps(header | dict(notes))})


def read_model(source: ModelSource) -> tuple[Network, dict[str, Any], dict[str, Tensor]]:
    """The network, ready for use, with the file's notes and its other tensors."""
    path = model_path(source)
    if not path.is_file():
        raise InputError(f"The model {path} is not a file. {_REMEDY}")
    try:
        with safe_open(path, "pt") as file:
            if _KEY not in (file.metadata() or {}):
                raise InputError(f"The model {path} holds some other program's network. {_REMEDY}")
            notes = json.loads(file.metadata()[_KEY])
            if notes["format_version"] > FORMAT_VERSION:
                raise InputError(f"The model {path} was written by a newer GaussianDIR. Upgrade to use it.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if notes["checksum"] != _checksum(tensors):
            raise InputError(f"The model {path} is damaged: its weights have changed. Copy it again.")
        network = ARCHITECTURES[notes["architecture"]]()
        network.load_state_dict({name: tensors.pop(f"network.{name}") for name in network.state_dict()})
    except InputError:
        raise
    except (SafetensorError, OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"The model {path} is damaged, or is not a safetensors file. {_REMEDY}") from error
    return network.to(memory_format=torch.channels_last_3d).eval(), notes, tensors  # type: ignore[call-overload]
