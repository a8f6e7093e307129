"""A transform as a Deformable Spatial Registration object (PS3.3 C.20.3)."""

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import DeformableSpatialRegistrationStorage

from gaussiandir.geometry.grid import Grid
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.dicom.derived import copy_body_part, decimals, derived_dataset, read_dataset
from gaussiandir.io.dicom.references import code, item, list_referenced, slice_references
from gaussiandir.io.dicom.series import Series
from gaussiandir.io.dicom.slices import upright_directions


def registration_dataset(transform: Transform, fixed: Series, moving: Series, description: str) -> Dataset:
    """The vectors hold the whole motion, as programs disagree on how to combine them with the matrices."""
    source = read_dataset(fixed.files[0], "fixed slice")
    dataset = derived_dataset(source, DeformableSpatialRegistrationStorage, "REG", description)
    copy_body_part(source, dataset)
    dataset.ContentDate, dataset.ContentTime = dataset.SeriesDate, dataset.SeriesTime
    dataset.ContentLabel, dataset.ContentDescription = "GAUSSIANDIR", dataset.SeriesDescription
    dataset.ContentCreatorName = None
    grid = _lattice(transform.field.grid, fixed.grid)
    vectors = item(
        ImagePositionPatient=decimals(grid.origin),
        ImageOrientationPatient=decimals((grid.axes / grid.spacing).T[[2, 1]]),
        GridDimensions=list(grid.shape[::-1]),
        GridResolution=grid.spacing[::-1].tolist(),
        VectorGridData=transform.displacements(grid).array.astype("<f4").tobytes(),
    )
    unit = {
        "FrameOfReferenceTransformationMatrix": decimals(np.eye(4)),
        "FrameOfReferenceTransformationMatrixType": "RIGID",
    }
    deformed = _registration(moving, code("125024", "Image Content-based Alignment"))
    deformed.PreDeformationMatrixRegistrationSequence = [item(**unit)]
    deformed.PostDeformationMatrixRegistrationSequence = [item(**unit)]
    deformed.DeformableRegistrationGridSequence = [vectors]
    # The second item names the fixed slices, which a frame of reference shared by several phases would not.
    unmoved = _registration(fixed, code("125021", "Frame of Reference Identity"))
    dataset.DeformableRegistrationSequence = [deformed, unmoved]
    list_referenced(dataset, (fixed, moving))
    return dataset


def _registration(scan: Series, method: list[Dataset]) -> Dataset:
    return item(
        SourceFrameOfReferenceUID=scan.frame_of_reference,
        ReferencedImageSequence=slice_references(scan.layout[0]),
        RegistrationTypeCodeSequence=method,
    )


def _lattice(nodes: Grid, fixed: Grid) -> Grid:
    """An orthogonal, right-handed lattice over the fixed scan: if possible the field's own, which loses nothing."""
    directions = nodes.axes / nodes.spacing
    if not (np.allclose(directions.T @ directions, np.eye(3), atol=1e-5) and nodes.contains(fixed.corners).all()):
        axes = upright_directions(fixed) * np.minimum(fixed.spacing, nodes.spacing / 2)
        return _covering(Grid((1, 1, 1), axes, fixed.origin), fixed)
    handedness = np.sign(np.linalg.det(directions[:, ::-1]))
    return _covering(nodes.lattice((0, 0, 0), (handedness, 1, 1), (1, 1, 1)), fixed)


def _covering(lattice: Grid, scan: Grid) -> Grid:
    """The nodes that hold the scan out to its voxels' edges, with one to spare."""
    reach = lattice.world_to_index(scan.lattice(np.full(3, -0.5), 1, np.add(scan.shape, 1)).corners)
    first, last = np.floor(reach.min(axis=0)) - 1, np.ceil(reach.max(axis=0)) + 1
    return lattice.lattice(first, 1, last - first + 1)
