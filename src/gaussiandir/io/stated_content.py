"""What a header says that its voxels are."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gaussiandir.geometry.content import Content
from gaussiandir.io.image_checks import UnusableImage

CONTENT_KEY = "gaussiandir_content"  # for headers that have no word of their own
DISPLACEMENT = "displacement"
LABEL_INTENT, DISPLACEMENT_INTENT, VECTOR_INTENT = 1002, 1006, 1007
KIND_OF_INTENT = {1002: "labels", 1003: "labels", 1004: "tensors", 1005: "tensors", 1006: "vectors", 1007: "vectors"}
VECTOR_KINDS = "vector", "covariant-vector", "normal", "2-vector", "3-vector", "3-gradient", "3-normal"

_OWN_KINDS = "image", "labels", "vectors"
_SEGMENT_KEY = re.compile(r"Segment(\d+|ation)_")
_OF_THE_OLD_GRID = "_Extent", "_ReferenceImageExtentOffset", "_ConversionParameters"
_SLICER_NAMES = re.compile(r"(\.seg|-label)\.(nrrd|nhdr)$", re.IGNORECASE)


def nifti_content(intent: int, intent_name: str) -> Content:
    if intent == VECTOR_INTENT and intent_name in _OWN_KINDS:  # ITK reads no channels without that intent.
        return Content(intent_name)
    return Content(KIND_OF_INTENT.get(intent), DISPLACEMENT if intent == DISPLACEMENT_INTENT else "vector")


def keyed_content(keys: Mapping[str, str]) -> Content:
    """From the keys that ITK gives a reader or an image."""
    if segments := {key: text for key, text in keys.items() if _SEGMENT_KEY.match(key)}:
        kept = (f"{key}:={text}" for key, text in segments.items() if not key.endswith(_OF_THE_OLD_GRID))
        lines = tuple(line.replace("\\", "\\\\").replace("\n", "\\n") for line in kept)
        return Content("labels", "list", segments=lines)
    if keys.get(CONTENT_KEY) in _OWN_KINDS:
        return Content(keys[CONTENT_KEY])
    if keys.get("intent_code", "").isdecimal():
        return nifti_content(int(keys["intent_code"]), keys.get("intent_name", ""))
    return Content()


def nrrd_content(keyed: Content, fields: Mapping[str, str], name: str, to_lps: np.ndarray) -> Content:
    """`to_lps` has the signs that take the file's space to LPS."""
    if keyed.segments:
        return keyed
    kinds = fields.get("kinds", "").split()
    word = next((kind for kind in kinds if kind.lower() not in ("domain", "space", "time", "???", "none")), None)
    content = replace(keyed, components=word or keyed.components)
    if content.kind in ("labels", "image"):
        return content
    if _SLICER_NAMES.search(name):
        return replace(content, kind="labels")
    if word and word.lower() in VECTOR_KINDS:
        return replace(content, kind="vectors", to_lps=to_lps[:, None] * _measurement_frame(fields))
    return replace(content, kind="tensors" if word and word.lower().endswith("matrix") else None)


def _measurement_frame(fields: Mapping[str, str]) -> np.ndarray:
    frame = np.eye(3)
    for axis, column in enumerate(re.findall(r"\((.*?)\)", fields.get("measurementframe", ""))[:3]):
        try:
            values = [float(number) for number in column.split(",")][:3]
        except ValueError as error:
            raise UnusableImage("has a measurement frame that is not numbers. Correct it in the header.") from error
        frame[: len(values), axis] = values
    return frame
