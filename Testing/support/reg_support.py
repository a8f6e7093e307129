"""DICOM registration objects, written and read straight from the standard, without the package's code."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import (
    DeformableSpatialRegistrationStorage,
    ExplicitVRLittleEndian,
    SpatialRegistrationStorage,
    generate_uid,
)


def headers(folder):
    return [pydicom.dcmread(path, stop_before_pixels=True) for path in sorted(folder.iterdir())]


def frame_of(folder):
    return headers(folder)[0].FrameOfReferenceUID


def dataset(**attributes):
    made = Dataset()
    made.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return made


def _decimals(numbers):
    return [f"{number:.9f}" for number in np.ravel(numbers)]


def _matrices(*matrices):
    return [dataset(FrameOfReferenceTransformationMatrix=_decimals(each)) for each in matrices if each is not None]


def _images(folder):
    return folder and [dataset(ReferencedSOPInstanceUID=each.SOPInstanceUID) for each in headers(folder)]


def deformable_item(frame, grid, vectors, pre=None, post=None, images=None):
    nodes = dataset(
        ImagePositionPatient=_decimals(grid.origin),
        ImageOrientationPatient=_decimals((grid.axes / grid.spacing).T[[2, 1]]),
        GridDimensions=list(grid.shape[::-1]),
        GridResolution=grid.spacing[::-1].tolist(),
        VectorGridData=np.asarray(vectors, "<f4").tobytes(),
    )
    return dataset(
        SourceFrameOfReferenceUID=frame,
        ReferencedImageSequence=_images(images),
        PreDeformationMatrixRegistrationSequence=_matrices(pre) or None,
        PostDeformationMatrixRegistrationSequence=_matrices(post) or None,
        DeformableRegistrationGridSequence=[nodes],
    )


def linear_item(frame, *matrices):
    return dataset(FrameOfReferenceUID=frame, MatrixRegistrationSequence=[dataset(MatrixSequence=_matrices(*matrices))])


def write_reg(path, frame, items):
    is_linear = "MatrixRegistrationSequence" in items[0]
    made = dataset(
        SOPClassUID=SpatialRegistrationStorage if is_linear else DeformableSpatialRegistrationStorage,
        SOPInstanceUID=generate_uid(),
        Modality="REG",
        Manufacturer="Vendor",
        FrameOfReferenceUID=frame,
        **{"RegistrationSequence" if is_linear else "DeformableRegistrationSequence": items},
    )
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    made.save_as(path, enforce_file_format=True)
    return path


def vector_grid(path):
    """The first item's vectors as an ITK image, placed as PS3.3 C.20.3.1.1 says."""
    item = pydicom.dcmread(path).DeformableRegistrationSequence[0]
    for matrices in (
        item.PreDeformationMatrixRegistrationSequence,
        item.get("PostDeformationMatrixRegistrationSequence", []),
    ):
        assert all(each.FrameOfReferenceTransformationMatrix == np.eye(4).ravel().tolist() for each in matrices)
    grid = item.DeformableRegistrationGridSequence[0]
    vectors = np.frombuffer(grid.VectorGridData, "<f4").reshape(*list(grid.GridDimensions)[::-1], 3)
    image = sitk.GetImageFromArray(vectors, isVector=True)
    row, column = np.array(grid.ImageOrientationPatient, float).reshape(2, 3)
    image.SetDirection(np.column_stack([row, column, np.cross(row, column)]).ravel().tolist())
    image.SetSpacing(list(grid.GridResolution))
    image.SetOrigin([float(number) for number in grid.ImagePositionPatient])
    return image


def field_transform(vectors):
    return sitk.DisplacementFieldTransform(sitk.Cast(vectors, sitk.sitkVectorFloat64))


def moved_by(transform, points):
    return np.array([transform.TransformPoint(point) for point in np.asarray(points).tolist()])


def inner_points(grid, count=200, margin=0):
    return grid.index_to_world(np.random.default_rng(2).uniform(margin, np.array(grid.shape) - 1 - margin, (count, 3)))
