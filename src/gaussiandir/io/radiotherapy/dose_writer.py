"""Writing a sum of doses as an RTDOSE in a scan's frame of reference."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from gaussiandir.geometry.grid import Volume
from gaussiandir.io.dicom.derived import decimals, derived_dataset, write_dataset
from gaussiandir.io.dicom.references import code, reference
from gaussiandir.io.radiotherapy.dose_sources import describe_sum, dose_type
from gaussiandir.io.radiotherapy.kinds import SOP_CLASSES

# Steps of about a milligray for a whole course. Some readers, dciodvfy among them, cannot take 32 bits.
_LARGEST = 2**16 - 1


def write_dose(
    dose: Volume, sources: Sequence[Dataset], scan: Dataset, path: Path, *, description: str, is_rigid: bool
) -> None:
    """The grid's first axis must be the cross product of its last and its middle one. `scan` is any of its slices."""
    dataset, grid = derived_dataset(scan, SOP_CLASSES["RTDOSE"], "RTDOSE", description), dose.grid
    dataset.ImagePositionPatient = decimals(grid.origin)
    dataset.ImageOrientationPatient = decimals((grid.axes / grid.spacing).T[[2, 1]])
    dataset.PixelSpacing, dataset.SliceThickness = decimals(grid.spacing[1:]), decimals(grid.spacing[0])
    dataset.GridFrameOffsetVector = decimals(np.arange(grid.shape[0]) * grid.spacing[0])
    dataset.FrameIncrementPointer = Tag("GridFrameOffsetVector")
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = grid.shape
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 16, 15, 0
    dataset.DoseGridScaling = f"{(float(dose.array.max()) or 1) / _LARGEST:.8e}"
    dataset.PixelData = np.rint(dose.array / float(dataset.DoseGridScaling)).clip(0, _LARGEST).astype("<u2").tobytes()
    dataset.DoseUnits, dataset.DoseType = sources[0].DoseUnits, dose_type(sources[0])
    dataset.DoseComment = dataset.SeriesDescription
    dataset.SpatialTransformOfDose = "RIGID" if is_rigid else "NON_RIGID"
    dataset.ReferencedSpatialRegistrationSequence = []
    dataset.DoseSummationType, plans = describe_sum(sources)
    if plans:
        dataset.ReferencedRTPlanSequence = plans
    dataset.DerivationCodeSequence = code("121370", "Composed from prior doses")
    purpose = code("121372", "Source dose for composing current dose")
    dataset.ReferencedInstanceSequence = [reference(each, PurposeOfReferenceCodeSequence=purpose) for each in sources]
    write_dataset(dataset, path)
