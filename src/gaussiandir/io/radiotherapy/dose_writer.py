"""Writing a sum of doses as an RTDOSE in a scan's frame of reference."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.dicom.derived import decimals, derived_dataset, read_dataset, write_dataset
from gaussiandir.io.dicom.headers import text_of
from gaussiandir.io.dicom.references import code, reference
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.dicom.slices import upright_directions
from gaussiandir.io.radiotherapy.contributions import Contribution, record_contributions
from gaussiandir.io.radiotherapy.dose_sources import dose_type
from gaussiandir.io.radiotherapy.dose_summation import summation_of
from gaussiandir.io.radiotherapy.kinds import SOP_CLASSES

# Steps of about a milligray for a whole course. Some readers, dciodvfy among them, cannot take 32 bits.
_LARGEST = 2**16 - 1


def write_dose(
    dose: Volume,
    sources: Sequence[Dataset],
    contributions: Sequence[Contribution],
    scan: Series,
    path: Path,
    *,
    description: str,
    is_rigid: bool,
) -> None:
    """The grid's first axis must be the cross product of its last and its middle one."""
    grid, header = dose.grid, read_dataset(scan.files[0], "slice")
    dataset, heights = derived_dataset(header, SOP_CLASSES["RTDOSE"], "RTDOSE", description), _heights(grid, scan)
    dataset.ImagePositionPatient = decimals(grid.index_to_world([heights[0] / grid.spacing[0], 0, 0]))
    dataset.ImageOrientationPatient = decimals((grid.axes / grid.spacing).T[[2, 1]])
    dataset.PixelSpacing, dataset.SliceThickness = decimals(grid.spacing[1:]), decimals(grid.spacing[0])
    dataset.GridFrameOffsetVector = decimals(heights - heights[0])
    dataset.FrameIncrementPointer = Tag("GridFrameOffsetVector")
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = grid.shape
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 16, 15, 0
    dataset.DoseGridScaling = f"{(float(dose.array.max()) or 1) / _LARGEST:.8e}"
    dataset.PixelData = np.rint(dose.array / float(dataset.DoseGridScaling)).clip(0, _LARGEST).astype("<u2").tobytes()
    dataset.DoseUnits, dataset.DoseType = sources[0].DoseUnits, dose_type(sources[0])
    dataset.DoseComment = dataset.SeriesDescription
    corrections = [text_of(each.get("TissueHeterogeneityCorrection")) for each in sources]
    if all(corrections):  # Otherwise some of the dose was calculated in an unknown way.
        dataset.TissueHeterogeneityCorrection = list(dict.fromkeys("\\".join(corrections).upper().split("\\")))
    is_rigid = is_rigid and all(each.get("SpatialTransformOfDose") != "NON_RIGID" for each in sources)
    dataset.SpatialTransformOfDose = "RIGID" if is_rigid else "NON_RIGID"
    dataset.ReferencedSpatialRegistrationSequence = []
    dataset.update(summation_of(contributions, sources))
    dataset.DerivationCodeSequence = code("121370", "Composed from prior doses")
    dataset.ReferencedInstanceSequence = [
        reference(source, PurposeOfReferenceCodeSequence=code("121372", "Source dose for composing current dose"))
        for source in {each.SOPInstanceUID: each for each in sources}.values()
    ]
    record_contributions(contributions, dataset)
    write_dataset(dataset, path)


def _heights(grid: Grid, scan: Series) -> np.ndarray:
    """Of each frame above the grid's origin. Frames that stand for the scan's slices go where those say they are."""
    heights, normal = np.arange(grid.shape[0]) * grid.spacing[0], grid.axes[:, 0] / grid.spacing[0]
    slices, even = scan.layout
    if abs(normal @ upright_directions(even)[:, 0]) < 1 - 1e-8:
        return heights
    stated = (np.array([each.numbers("position", 3) for each in slices]) - grid.origin) @ normal
    regular = (even.index_to_world(np.outer(range(len(slices)), (1, 0, 0))) - grid.origin) @ normal
    rounding = np.abs(stated - regular).max()
    nearest = stated[np.abs(heights[:, None] - stated).argmin(axis=1)]
    is_on_slice = np.abs(nearest - heights) <= 2 * rounding
    is_beyond = (heights < stated.min()) | (heights > stated.max())
    # Finer positions than that would only make even frames look uneven.
    return np.where(is_on_slice, nearest, heights) if rounding > 0.005 and (is_on_slice | is_beyond).all() else heights
