"""Writing structures as an RTSTRUCT of a scan."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from gaussiandir.io.dicom.derived import (
    copy_valid,
    derived_dataset,
    one_value,
    read_dataset,
    shortened,
    write_dataset,
)
from gaussiandir.io.dicom.references import item, slice_references
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.radiotherapy.kinds import SOP_CLASSES
from gaussiandir.io.radiotherapy.structures import Structure

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_CONTOUR_DATA = Tag("ContourData")
_ON_SLICE_MM = 0.001
_CODE = ("CodeValue", "CodingSchemeDesignator", "CodingSchemeVersion", "CodeMeaning")


def write_structure_set(
    structures: Sequence[Structure], series: Series, path: Path, *, label: str, description: str
) -> None:
    """Outlines must lie on the series' slices. The set is unapproved, whatever its structures once were."""
    images = slice_references(series.layout[0])
    dataset = derived_dataset(read_dataset(series.files[0], "slice"), SOP_CLASSES["RTSTRUCT"], "RTSTRUCT", description)
    frame = dataset.FrameOfReferenceUID
    dataset.StructureSetLabel, dataset.StructureSetName = shortened(label, 16), dataset.SeriesDescription
    dataset.StructureSetDate, dataset.StructureSetTime = dataset.SeriesDate, dataset.SeriesTime
    dataset.ApprovalStatus = "UNAPPROVED"
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[item(SeriesInstanceUID=series.uid, ContourImageSequence=images)],
    )
    dataset.ReferencedFrameOfReferenceSequence = [item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])]
    dataset.StructureSetROISequence = [
        item(
            ROINumber=structure.number,
            ReferencedFrameOfReferenceUID=frame,
            ROIName=one_value(structure.stored_name)[:64],
            ROIGenerationAlgorithm="AUTOMATIC",
            ROIGenerationDescription="Carried by registration",
        )
        for structure in structures
    ]
    dataset.ROIContourSequence = [_contours(structure, series, images) for structure in structures]
    numbers = {structure.number for structure in structures}
    dataset.RTROIObservationsSequence = [_observation(structure, numbers) for structure in structures]
    write_dataset(dataset, path)


def _contours(structure: Structure, series: Series, images: list[Dataset]) -> Dataset:
    contours, (slices, grid) = [], series.layout
    for kind, shapes in (("CLOSED_PLANAR", structure.outlines), ("POINT", list(structure.points[:, None]))):
        for vertices in shapes:
            contour, indices = (
                item(ContourGeometricType=kind, NumberOfContourPoints=len(vertices)),
                grid.world_to_index(vertices),
            )
            if 0 <= (index := round(indices[0, 0])) < len(images):
                # Scanners round positions, so a slice can state another plane than the even grid has for it.
                on_slice = slices[index].placed(indices[:, 1:])
                if kind != "POINT" or np.linalg.norm(on_slice - vertices) < _ON_SLICE_MM:
                    contour.ContourImageSequence, vertices = [images[index]], on_slice
            contour[_CONTOUR_DATA] = _coordinates(vertices)
            contours.append(contour)
    drawn = item(ReferencedROINumber=structure.number)
    if contours:
        drawn.ContourSequence = contours
    if structure.colour:
        drawn.ROIDisplayColor = list(structure.colour)
    return drawn


def _coordinates(vertices: np.ndarray) -> RawDataElement:
    """Ready as bytes, because pydicom would make an object of each number."""
    text = "\\".join(map("{:.4f}".format, vertices.ravel().tolist())).encode()
    text += b" " * (len(text) % 2)
    return RawDataElement(_CONTOUR_DATA, "DS", len(text), text, 0, True, True)


def _observation(structure: Structure, numbers: set[int]) -> Dataset:
    """`numbers` are those of all the structures that are written."""
    observation = item(ObservationNumber=structure.number, ReferencedROINumber=structure.number, ROIInterpreter=None)
    source = structure.observation or Dataset()
    copy_valid(source, observation, ["RTROIInterpretedType"], or_empty=True)
    for identified in source.get("RTROIIdentificationCodeSequence", [])[:1]:
        copy_valid(identified, code := Dataset(), _CODE)
        if all(keyword in code for keyword in _CODE if keyword != "CodingSchemeVersion"):
            observation.RTROIIdentificationCodeSequence = [code]
    copy_valid(source, observation, ["ROIObservationLabel", "MaterialID"])
    # Density overrides: without them a planning system would calculate another dose.
    if properties := source.get("ROIPhysicalPropertiesSequence"):
        observation.ROIPhysicalPropertiesSequence = properties
    related = source.get("RTRelatedROISequence") or []
    if related := [each for each in related if each.get("ReferencedROINumber") in numbers]:
        observation.RTRelatedROISequence = related
    return observation
