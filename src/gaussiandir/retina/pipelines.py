"""Choosing a pipeline, and loading what it needs."""

import os
from dataclasses import dataclass
from importlib import import_module

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.retina.alignment import Pipeline
from gaussiandir.retina.settings import RetinaSettings

ModelSource = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Choice:
    """`model` replaces a method's own network, and `matcher` is SuperPoint with LightGlue for eyeliner."""

    settings: RetinaSettings
    model: ModelSource = None
    matcher: ModelSource = None

    def __post_init__(self) -> None:
        if self.model is not None and self.settings.method == "gaussian":
            raise InputError("The gaussian method uses no model. Leave the model out, or choose another method.")
        if self.matcher is not None and self.settings.method != "eyeliner":
            raise InputError("Only the eyeliner method takes a matcher. Leave the matcher out, or choose that method.")


def load_pipeline(choice: Choice) -> Pipeline:
    method = choice.settings.method
    if method != "gaussian":
        extras.require("retina-networks", f"The {method} method")
    return import_module(f"gaussiandir.retina.{method}.pipeline").load(choice)
