"""What a structure set holds, apart from its file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class Structure:
    """One region of interest. Each of `outlines` and `points` is LPS millimetres, shaped (n, 3).

    `name` is unique in its set, even where the file's own `stored_name` is not. `omitted` names the kinds of
    contour that the file has and this does not. With `is_exclusive`, what two outlines both enclose is outside.
    """

    number: int
    name: str
    stored_name: str = ""
    colour: tuple[int, ...] | None = None
    observation: "Dataset | None" = None
    outlines: list[np.ndarray] = field(default_factory=list)
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    frame_of_reference: str = ""
    omitted: tuple[str, ...] = ()
    is_exclusive: bool = False


@dataclass(frozen=True, eq=False)
class StructureSet:
    """`series` and `images` are the UIDs that it says it was drawn on."""

    path: Path
    header: "Dataset"
    structures: list[Structure]
    series: set[str]
    images: set[str]
