"""Reading an RTSTRUCT."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydicom import Dataset

from gaussiandir.io.dicom.headers import text_of
from gaussiandir.io.radiotherapy.files import numbers, opened
from gaussiandir.io.radiotherapy.structures import Structure, StructureSet

_CLOSED, _EXCLUSIVE, _POINT = "CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "POINT"
_FARTHEST_MM = 1e4


def read_structure_set(path: str | os.PathLike[str], role: str = "structure set") -> StructureSet:
    with opened(path, "RTSTRUCT", role) as (file, dataset):
        drawn = defaultdict(list)
        for item in dataset.ROIContourSequence:
            drawn[int(item.ReferencedROINumber)].append(item)
        observed = _observations(dataset)
        regions = dataset.StructureSetROISequence
        if len({int(region.ROINumber) for region in regions}) < len(regions):
            raise ValueError("two structures have one number")
        names = unique_names(_stored_name(region) or f"ROI {region.ROINumber}" for region in regions)
        structures = [
            _structure(region, name, drawn[int(region.ROINumber)], observed.get(region.ROINumber))
            for region, name in zip(regions, names, strict=True)
        ]
        series = _nested(
            [dataset], "ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence"
        )
        images = _nested(series + _nested(dataset.ROIContourSequence, "ContourSequence"), "ContourImageSequence")
        del dataset.ROIContourSequence
        uids = _values(series, "SeriesInstanceUID"), _values(images, "ReferencedSOPInstanceUID")
        return StructureSet(Path(file), dataset, structures, *uids)


def unique_names(names: Iterable[str], pattern: str = "{} ({})") -> list[str]:
    """Repeats are numbered. Letter case does not tell names apart, as it does not in some file systems."""
    taken: dict[str, str] = {}
    for name in names:
        unique, count = name, 1
        while unique.casefold() in taken:
            count += 1
            unique = pattern.format(name, count)
        taken[unique.casefold()] = unique
    return list(taken.values())


def _observations(dataset: Dataset) -> dict[int, Dataset]:
    """By structure. One may have several, as for its type and for its density, and those are merged."""
    merged: dict[int, Dataset] = defaultdict(Dataset)
    for observation in dataset.get("RTROIObservationsSequence", []):
        own = merged[observation.get("ReferencedROINumber")]
        properties = _nested([own, observation], "ROIPhysicalPropertiesSequence")
        own.update({element.tag: element for element in observation if not element.is_empty})
        if properties:
            own.ROIPhysicalPropertiesSequence = properties
    return merged


def _stored_name(region: Dataset) -> str:
    return text_of(region.get("ROIName")).strip()


def _nested(items: Iterable[Dataset], *keywords: str) -> list[Dataset]:
    for keyword in keywords:
        items = [inner for item in items for inner in item.get(keyword) or []]
    return list(items)


def _values(items: Iterable[Dataset], keyword: str) -> set[str]:
    return {str(value) for item in items if (value := item.get(keyword))}


def _structure(region: Dataset, name: str, drawn: list[Dataset], observation: Dataset | None) -> Structure:
    outlines, points, omitted = {}, [np.empty((0, 3))], set()
    for index, contour in enumerate(_nested(drawn, "ContourSequence")):
        kind, vertices = str(contour.ContourGeometricType).upper(), numbers(contour, "ContourData").reshape(-1, 3)
        if not (np.abs(vertices) < _FARTHEST_MM).all():
            raise ValueError(f"a contour of {name} has impossible coordinates")
        if len(vertices) < int(contour.get("NumberOfContourPoints") or 0):
            raise ValueError(f"a contour of {name} lacks some of its points")
        if kind == _POINT:
            points.append(vertices)
        elif kind not in (_CLOSED, _EXCLUSIVE):
            omitted.add(kind)
        elif len(vertices) > 2:
            # A contour that is stored twice is not a hole in itself.
            outlines[vertices.tobytes() if kind == _CLOSED else index] = vertices
    colour = numbers(drawn[0], "ROIDisplayColor") if drawn else np.empty(0)
    return Structure(
        int(region.ROINumber),
        name,
        _stored_name(region),
        tuple(colour.clip(0, 255).astype(int).tolist()) if len(colour) == 3 else None,
        observation,
        list(outlines.values()),
        np.concatenate(points),
        str(region.get("ReferencedFrameOfReferenceUID") or ""),
        tuple(sorted(omitted)),
        is_exclusive=any(isinstance(key, int) for key in outlines),
    )
