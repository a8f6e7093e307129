"""NIfTI-1 files.

ITK's reader accepts cut-off files, turns NaN voxels into zeros and refuses a sheared sform, and its writer drops
shear. So the format is handled here, placing voxels where ITK does whenever the axes are orthogonal.
"""

import warnings
from pathlib import Path

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io import nifti_geometry
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage, check_components, complex_voxels
from gaussiandir.io.voxel_stream import GZIP_MAGIC, VoxelStream, inflated_blocks, write_gzip

_FIELDS = {
    "sizeof_hdr": ("<i4", 0),
    "dim": ("<8i2", 40),
    "intent_code": ("<i2", 68),
    "datatype": ("<i2", 70),
    "bitpix": ("<i2", 72),
    "pixdim": ("<8f4", 76),
    "vox_offset": ("<f4", 108),
    "scl_slope": ("<f4", 112),
    "scl_inter": ("<f4", 116),
    "xyzt_units": ("u1", 123),
    "qform_code": ("<i2", 252),
    "sform_code": ("<i2", 254),
    "quatern": ("<3f4", 256),
    "qoffset": ("<3f4", 268),
    "srow": ("<(3,4)f4", 280),
    "magic": ("S4", 344),
}
_HEADER = np.dtype(_FIELDS)  # type: ignore[call-overload]
_VOXELS_START = 352
_MAX_AXIS = 32767
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_COLOUR_CHANNELS = {128: 3, 2304: 4}
_COMPLEX_TYPES = (32, 1792, 2048)
_RAS_DISPLACEMENT_INTENT, _VECTOR_INTENT = 1006, 1007


def read_grid(path: Path) -> Grid:
    return _open(path)[1].grid


def read_volume(path: Path, *, vectors: bool) -> Volume:
    header, stream = _open(path)
    check_components(stream.components, vectors=vectors)
    values = stream.read()
    if int(header["datatype"]) in _COLOUR_CHANNELS:
        return Volume(stream.shaped(values), stream.grid)
    # A vector image is stored one whole component after another.
    values = np.ascontiguousarray(_rescaled(values, header).reshape(stream.components, -1).T)
    if header["intent_code"] == _RAS_DISPLACEMENT_INTENT and stream.components == 3 and values.dtype.kind != "u":
        values[:, :2] *= -1
    return Volume(stream.shaped(values), stream.grid)


def write_volume(volume: Volume, path: Path) -> None:
    grid, values = volume.grid, volume.array
    if max(values.shape) > _MAX_AXIS:
        raise InputError(f"Cannot write {path}: NIfTI holds at most {_MAX_AXIS} voxels along an axis. Use .nrrd.")
    header = np.zeros((), _HEADER)
    header["sizeof_hdr"], header["magic"], header["vox_offset"] = _HEADER.itemsize, b"n+1", _VOXELS_START
    header["datatype"] = next(code for code, name in _TYPES.items() if name == values.dtype.str[1:])
    header["bitpix"], header["scl_slope"] = 8 * values.itemsize, 1
    header["dim"] = (grid.dimension, *grid.shape[::-1], 1, 1, 1, 1)
    if values.ndim == 4:
        header["dim"][[0, 5]], header["intent_code"] = (5, values.shape[3]), _VECTOR_INTENT
        values = np.ascontiguousarray(np.moveaxis(values, 3, 0))
    nifti_geometry.store_grid(grid, header)
    if (drift := nifti_geometry.drift_without_shear(grid)) > grid.spacing.min() / 2:
        warnings.warn(
            f"An image with sheared axes was saved as NIfTI. Its sform is exact, but ITK and Slicer ignore shear in "
            f"NIfTI and will misplace voxels by up to {drift:.2g} mm. For them, save it as .nrrd or .mha.",
            stacklevel=3,
        )
    prefix = header.tobytes().ljust(_VOXELS_START, b"\0")
    with path.open("wb") as file:
        if path.name.lower().endswith(".gz"):
            write_gzip(file, values, prefix)
        else:
            file.writelines([prefix, values.data])


def _open(path: Path) -> tuple[np.ndarray, VoxelStream]:
    header, deflated = _read_header(path)
    rank, code, offset = int(header["dim"][0]), int(header["datatype"]), float(header["vox_offset"])
    if code in _COMPLEX_TYPES:
        raise complex_voxels()
    size = header["dim"][1 : rank + 1].tolist()
    if not (1 <= rank <= 7 and 0 <= offset < 2**40 and code in _TYPES | _COLOUR_CHANNELS) or min(size[3:] or [0]) < 0:
        raise UnusableImage(f"has a damaged NIfTI header, or an unknown voxel type. {FETCH_AGAIN}")
    size[3:] = [count or 1 for count in size[3:]]  # Some writers leave unused axes at zero.
    components = _COLOUR_CHANNELS.get(code) or (size.pop(4) if rank >= 5 else 1)
    # Vectors always lie along the fifth axis, so the header does not say whether their image is 2D.
    if rank >= 5 and components == 2 and size[2:] == [1, 1]:
        size = size[:2]
    dtype = np.dtype(_TYPES.get(code, "u1")).newbyteorder(header.dtype["datatype"].byteorder)
    grid = nifti_geometry.stored_grid(header, size)
    return header, VoxelStream(path, grid, dtype, components, deflated, skip=max(int(offset), _VOXELS_START))


def _read_header(path: Path) -> tuple[np.ndarray, bool]:
    with path.open("rb") as file:
        start = file.read(_HEADER.itemsize)
        if deflated := start.startswith(GZIP_MAGIC):
            file.seek(0)
            start = b""
            for block in inflated_blocks(file):
                if len(start := start + block) >= _HEADER.itemsize:
                    break
    if start[4:7] == b"n+2":
        raise UnusableImage("is in NIfTI-2 format. Save it as NIfTI-1, NRRD or MetaImage.")
    for layout in (_HEADER, _HEADER.newbyteorder()):
        header = np.frombuffer(start.ljust(layout.itemsize, b"\0"), layout, count=1).reshape(())
        if header["sizeof_hdr"] == layout.itemsize and len(start) < layout.itemsize:
            raise UnusableImage(f"is cut off within its header. {FETCH_AGAIN}")
        if header["sizeof_hdr"] == layout.itemsize and header["magic"] == b"n+1":
            return header, deflated
    raise UnusableImage(f"is not a NIfTI file, despite its name. {FETCH_AGAIN}")


def _rescaled(values: np.ndarray, header: np.ndarray) -> np.ndarray:
    slope, intercept = (float(header[name]) if np.isfinite(header[name]) else 0 for name in ("scl_slope", "scl_inter"))
    if slope == 0 or (slope, intercept) == (1, 0):
        return values
    values = values.astype(np.float64 if values.dtype == np.float64 else np.float32, copy=False)
    values *= slope
    values += intercept
    return values
