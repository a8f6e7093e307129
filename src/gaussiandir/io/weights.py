"""Networks as safetensors files, which hold numbers and text but never code."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gaussiandir.errors import InputError


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256(save(dict(tensors))).hexdigest()


@dataclass(frozen=True)
class WeightsFormat:
    """One kind of file. Its notes are JSON, under `key` in the metadata; `remedy` ends every error."""

    key: str
    version: int
    remedy: str

    def encoded(self, named: Mapping[str, Tensor], notes: Mapping[str, Any]) -> bytes:
        tensors = {name: value.detach().cpu().contiguous() for name, value in named.items()}
        header = {"format_version": self.version, "checksum": _checksum(tensors)}
        return save(tensors, {self.key: json.dumps(header | dict(notes))})

    @contextmanager
    def opened(self, path: Path) -> Iterator[tuple[dict[str, Tensor], dict[str, Any]]]:
        """The tensors and the notes. If the block cannot use them, the file is reported as damaged."""
        if not path.is_file():
            raise InputError(f"The model {path} is not a file. {self.remedy}")
        try:
            with safe_open(path, "pt") as file:
                if self.key not in (file.metadata() or {}):
                    raise InputError(f"The model {path} holds some other program's network. {self.remedy}")
                notes = json.loads(file.metadata()[self.key])
                if notes["format_version"] > self.version:
                    raise InputError(f"The model {path} was written by a newer GaussianDIR. Upgrade to use it.")
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if notes["checksum"] != _checksum(tensors):
                raise InputError(f"The model {path} is damaged: its weights have changed. Copy it again.")
            yield tensors, notes
        except InputError:
            raise
        except (SafetensorError, OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"The model {path} is damaged, or is not a safetensors file. {self.remedy}") from error
