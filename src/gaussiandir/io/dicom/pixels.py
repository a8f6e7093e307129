"""A DICOM file's stored pixels, untouched by the tags that are only about how to show them."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import get_decoder
from pydicom.uid import ImplicitVRLittleEndian, SecondaryCaptureImageStorage

from gaussiandir.io import itk_images
from gaussiandir.io.dicom.calibration import calibrated
from gaussiandir.io.dicom.headers import quietly
from gaussiandir.io.dicom.tags import damaged_file
from gaussiandir.io.image_checks import UnusableImage
from gaussiandir.io.scratch import scratch_folder

_LAYOUT = "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation"


def read_pixels(path: Path, *, is_rescaled: bool) -> np.ndarray:
    """One slice's values. `is_rescaled` is as in `calibrated`."""
    with path.open("rb") as file, quietly():
        try:
            dataset = pydicom.dcmread(file, force=True)
            if (dataset.get("SamplesPerPixel") or 1) > 1 or dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
                return _colours(dataset, path)
            return calibrated(stored_pixels(dataset, path), dataset, path, is_rescaled=is_rescaled)
        except (UnusableImage, MemoryError):
            raise
        except Exception as error:  # pydicom raises a dozen kinds for damaged bytes.
            if isinstance(error, OSError) and error.errno:
                raise
            raise damaged_file(path) from error


def read_padding(path: Path, *, is_rescaled: bool) -> tuple[float, float] | None:
    """The lowest and the highest value that mark pixels as padding, each half a stored step further out."""
    with quietly():
        dataset = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        try:
            limit = dataset.get("PixelPaddingRangeLimit")
            ends = np.array([dataset.PixelPaddingValue, dataset.PixelPaddingValue if limit is None else limit], int)
        except (AttributeError, TypeError, ValueError, pydicom.errors.BytesLengthException):
            return None
        if dataset.get("PixelRepresentation"):  # Some systems give a negative value an unsigned type.
            ends = ends.astype(np.int16).astype(int)
        values = calibrated(np.array([*ends, ends[0] + 1]), dataset, path, is_rescaled=is_rescaled).astype(float)
    margin = abs(values[2] - values[0]) / 2
    return values[:2].min() - margin, values[:2].max() + margin


def stored_pixels(dataset: Dataset, path: Path) -> np.ndarray:
    """Of a grey image, with a first axis of frames if there are several."""
    syntax = dataset.file_meta.get("TransferSyntaxUID") or ImplicitVRLittleEndian
    dataset.PhotometricInterpretation, dataset.SamplesPerPixel = "MONOCHROME2", 1
    if "PixelData" in dataset:
        dataset.setdefault("BitsStored", dataset.BitsAllocated)
        dataset.setdefault("PixelRepresentation", 0)
    if syntax.is_private or syntax.is_compressed:
        return _decompressed(dataset, path)
    words = get_decoder(syntax).as_array(dataset, correct_unused_bits=False)[0]  # type: ignore[arg-type]
    words = words.astype(words.dtype.newbyteorder("="), copy=False)
    return words if words.dtype.kind == "f" else _stored_bits(words, dataset, path)


def _stored_bits(words: np.ndarray, dataset: Dataset, path: Path) -> np.ndarray:
    """The bits up to the high one. The others may hold an overlay, or anything."""
    width, count = 8 * words.itemsize, dataset.BitsStored
    top = min(max((dataset.get("HighBit") or 0) + 1, count), width)
    if top > count and (words % 2 ** (top - count)).any() and np.isin(words >> count, (0, -1)).all():
        raise UnusableImage(
            f"has a file whose pixels are not in the bits that its HighBit names, {path.name}. Correct that tag."
        )
    return words if count == width else (words << (width - top)) >> (width - count)


def _decompressed(dataset: Dataset, path: Path) -> np.ndarray:
    """ITK has the codecs, but inverts and rescales as it sees fit. So it gets a copy with nothing but the pixels."""
    bare = Dataset()
    for keyword in (*_LAYOUT, "PhotometricInterpretation", "PixelData"):
        if keyword in dataset:
            bare.add(dataset[keyword])
    bare.HighBit, bare.SOPClassUID, bare.SOPInstanceUID = bare.BitsStored - 1, SecondaryCaptureImageStorage, "2.25.1"
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    pydicom.dcmwrite(encoded := BytesIO(), bare, implicit_vr=False, little_endian=True, enforce_file_format=True)
    with scratch_folder() as folder:
        (copy := folder / "pixels.dcm").write_bytes(encoded.getbuffer())
        return _read_by_itk(copy, path)


def _colours(dataset: Dataset, path: Path) -> np.ndarray:
    syntax = dataset.file_meta.get("TransferSyntaxUID") or ImplicitVRLittleEndian
    if not syntax.is_compressed:
        get_decoder(syntax).as_buffer(dataset)  # It refuses data that is cut off, which ITK would pad.
    return _read_by_itk(path, path)


def _read_by_itk(file: Path, named: Path) -> np.ndarray:
    remedy = "Export it again, without compression."
    with itk_images.calling_itk(f"has a file that cannot be decoded, {named.name}", remedy):
        frames = sitk.GetArrayFromImage(itk_images.file_reader(file, "GDCMImageIO").Execute())
    return frames[0] if len(frames) == 1 else frames
