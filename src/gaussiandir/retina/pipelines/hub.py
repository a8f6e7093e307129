"""Pretrained models, by their name on the Hugging Face hub or from a folder. Only safetensors weights are read."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import transformers
from safetensors.torch import load_file

from gaussiandir.errors import InputError


class UnusableModel(Exception):
    """The cause alone. `opened_model` adds the model's name and the remedy."""


@dataclass(frozen=True)
class ModelFiles:
    """A hub model's files are downloaded when first asked for, and come from the hub's cache after that."""

    source: str

    def find(self, name: str, *companions: str) -> Path:
        """Where the file is, if the model has it. `companions` are patterns of files that come along."""
        if Path(self.source).is_dir():
            return Path(self.source, name)
        if Path(self.source).exists():
            raise UnusableModel("it is a file, and the whole folder is needed")
        try:
            if not companions and isinstance(cached := huggingface_hub.try_to_load_from_cache(self.source, name), str):
                return Path(cached)
            return Path(huggingface_hub.snapshot_download(self.source, allow_patterns=[name, *companions]), name)
        except Exception as error:  # The hub passes on the errors of whichever HTTP library it uses.
            raise UnusableModel(
                "there is no such folder, and the hub cannot be reached or does not give out a model of that name"
            ) from error

    def config(self, name: str = "config.json") -> dict[str, Any]:
        if not (path := self.find(name)).is_file():
            raise UnusableModel(f"it has no {name}")
        return json.loads(path.read_bytes())

    def weights(self, name: str) -> Path:
        if not (path := self.find(name)).is_file():
            raise UnusableModel(f"it has no {name}; other files of weights are not read, as a pickle can run code")
        return path

    def network(self, architecture: Any, config: Mapping[str, Any], folder: str = "") -> Any:
        """One of transformers' own classes. It is handed the tensors, so that no file can lead it to another."""
        network, report = architecture.from_pretrained(
            None,
            config=architecture.config_class.from_dict(_plain(config)),
            state_dict=load_file(self.weights(f"{folder}model.safetensors")),
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        require_all_weights(report)
        return network.float().eval()


def _plain(config: Mapping[str, Any]) -> dict[str, Any]:
    """Without the entries that ask for code from elsewhere."""
    unwanted = ("auto_map", "trust_remote_code", "implementation", "quantization_config")
    return {
        key: _plain(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.endswith(unwanted)
    }


def require_all_weights(report: Mapping[str, Any]) -> None:
    """The libraries would leave them random. A pooler only serves to classify, and many checkpoints have none."""
    names = [*report["missing_keys"], *(key if isinstance(key, str) else key[0] for key in report["mismatched_keys"])]
    if lacking := sorted(name for name in names if not name.startswith("pooler.")):
        raise UnusableModel(f"{len(lacking)} of its weights are missing or of the wrong shape, such as {lacking[0]}")


@contextmanager
def opened_model(source: str | os.PathLike[str], example: str, role: str) -> Iterator[ModelFiles]:
    """Load quietly in this block. Any failure becomes an InputError that says how to get `example` as the `role`."""
    try:
        with _quiet():
            yield ModelFiles(os.path.expanduser(source))  # noqa: PTH111 (a Path would change a hub name's slash)
    except InputError:
        raise
    except Exception as error:  # A damaged config can make the libraries raise nearly anything.
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        cause = error if isinstance(error, UnusableModel) else f"its name or its files are not valid ({first_line})"
        raise InputError(
            f"The {role} {source} cannot be loaded: {cause}. One that works is {example}. On a machine that is online, "
            f'run `hf download {example} --include "*.json" --include "*.safetensors" --local-dir FOLDER`, and give '
            f"FOLDER as the {role}."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    with ExitStack() as restoring, warnings.catch_warnings(action="ignore"):
        restoring.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        if transformers.logging.is_progress_bar_enabled():
            restoring.callback(transformers.logging.enable_progress_bar)
            transformers.logging.disable_progress_bar()
        yield
