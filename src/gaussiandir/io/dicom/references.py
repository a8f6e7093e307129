"""How one DICOM object points to others."""

from collections.abc import Iterable

from pydicom.dataset import Dataset

from gaussiandir.io.dicom.series import Series
from gaussiandir.io.dicom.slices import Slice


def item(**attributes: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def code(value: str, meaning: str) -> list[Dataset]:
    """A sequence of one of DICOM's own codes."""
    return [item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def reference(dataset: Dataset, **more: object) -> Dataset:
    return item(ReferencedSOPClassUID=dataset.SOPClassUID, ReferencedSOPInstanceUID=dataset.SOPInstanceUID, **more)


def slice_references(slices: Iterable[Slice], **more: object) -> list[Dataset]:
    return [
        item(ReferencedSOPClassUID=each.tags["class"], ReferencedSOPInstanceUID=each.tags["instance"], **more)
        for each in slices
    ]


def list_referenced(dataset: Dataset, scans: Iterable[Series]) -> None:
    """Fill the Common Instance Reference module, by which an archive finds the scans."""
    studies: dict[str, dict[str, list[Slice]]] = {}
    for scan in {scan.key: scan for scan in scans}.values():
        study = scan.slices[0].tags.get("study") or dataset.StudyInstanceUID
        studies.setdefault(study, {}).setdefault(scan.uid, []).extend(scan.layout[0])
    others = []
    for study, series in studies.items():
        listed = [
            item(SeriesInstanceUID=uid, ReferencedInstanceSequence=slice_references(slices))
            for uid, slices in series.items()
        ]
        if study == dataset.StudyInstanceUID:
            dataset.ReferencedSeriesSequence = listed
        else:
            others.append(item(StudyInstanceUID=study, ReferencedSeriesSequence=listed))
    if others:
        dataset.StudiesContainingOtherReferencedInstancesSequence = others
