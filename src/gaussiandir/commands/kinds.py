"""What an option can hold, and how each front end takes that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Kind:
    """What an option holds. `tag` and `attributes` are those of Slicer's XML; `nodes` are the classes that fit."""

    metavar: str
    tag: str = "string"
    parse: Callable[[str], Any] = str
    attributes: Mapping[str, str] = field(default_factory=dict)
    nodes: tuple[str, ...] = ()


def file_of(extensions: str) -> Kind:
    return Kind("FILE", "file", Path, {"fileExtensions": extensions})


IMAGE = Kind("IMAGE", "image", Path, nodes=("vtkMRMLScalarVolumeNode",))
PHOTOGRAPH = replace(IMAGE, attributes={"type": "any", "fileExtensions": ".nrrd"})
LABELS = Kind("IMAGE", "image", Path, {"type": "label"}, ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"))
ITK_TRANSFORM = Kind("FILE", "transform", Path, {"fileExtensions": ".h5"}, ("vtkMRMLTransformNode",))
_MARKUPS = {"fileExtensions": ".mrk.json", "coordinateSystem": "lps", "multiple": "true"}
POINTS = Kind("FILE", "pointfile", Path, _MARKUPS, ("vtkMRMLMarkupsFiducialNode",))
TABLE = Kind("FILE", "table", Path, {"fileExtensions": ".tsv"})
FILE = Kind("FILE", "file", Path)
FOLDER = Kind("DIR", parse=Path)  # Text in the XML, as Slicer's own box for a folder cannot be empty.
TEXT = Kind("TEXT")
NUMBER = Kind("X", parse=float)
SWITCH = Kind("", "boolean")


DECIMAL, WHOLE = Kind("X", "double"), Kind("N", "integer")  # for what a batch module returns
