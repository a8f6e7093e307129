"""What every pipeline takes and gives, and choosing one."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from gaussiandir import extras
from gaussiandir.errors import InputError
from gaussiandir.photograph import Matches, Photograph, PointMap
from gaussiandir.progress import Progress
from gaussiandir.retina.settings import RetinaSettings

ModelSource = str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False)
class Alignment:
    """In the photographs' own pixels. `matches` are those that were kept, and `details` go into the report as JSON."""

    fixed_to_moving: PointMap
    matches: Matches
    details: dict[str, Any] = field(default_factory=dict)


# From the fixed and the moving photograph. It raises NoReliableMatch if it finds too little to fit.
Pipeline = Callable[[Photograph, Photograph, Progress], Alignment]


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
    if method == "gaussian":
        return import_module("gaussiandir.retina.pipelines.gaussian").load(choice)
    extras.require("retina-networks", f"The {method} method")
    return import_module(f"gaussiandir.retina.pipelines.{method}.pipeline").load(choice)
