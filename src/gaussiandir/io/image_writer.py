"""Guards around ITK's image writers.

ITK writes a temporary copy, because it mishandles upper-case suffixes and does not report a full disk.
"""

import gzip
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io import itk_images, nifti, text_headers
from gaussiandir.io.conversion import image_of
from gaussiandir.io.image_checks import UnusableImage
from gaussiandir.io.stored_voxels import check_length, stored_blocks

_STORED_TYPES = {"bool": "uint8", "float16": "float32"}
_MAX_NIFTI_AXIS = 32767
_FASTEST_COMPRESSION = 1


def write_volume(volume: Volume, path: Path, suffix: str) -> None:
    is_nifti = suffix.startswith(".nii")
    array = volume.array.astype(_STORED_TYPES.get(volume.array.dtype.name, volume.array.dtype.name), copy=False)
    image = image_of(Volume(array, _nifti_grid(volume.grid) if is_nifti else volume.grid))
    with TemporaryDirectory() as folder:
        copy = Path(folder, "image" + suffix.removesuffix(".gz"))
        with itk_images.calling_itk("ITK failed", "Check the free space in the temporary folder."):
            sitk.WriteImage(image, str(copy), useCompression=not is_nifti, compressionLevel=_FASTEST_COMPRESSION)
        del image
        try:
            if is_nifti:
                check_length(copy.stat().st_size, nifti.HEADER_BYTES + array.nbytes)
            else:
                text_headers.checked_reader(copy, whole=True)
        except UnusableImage as error:
            raise UnusableImage(f"the temporary folder {copy.parents[1]} is full. Free some space there.") from error
        with path.open("wb") as file, ThreadPoolExecutor(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()) as pool:
            blocks = stored_blocks(copy, deflated=False)
            # ITK would gzip on one thread at a slow level. Each block becomes a gzip member, as in bgzip.
            compress = partial(gzip.compress, compresslevel=_FASTEST_COMPRESSION, mtime=0)
            file.writelines(pool.map(compress, blocks) if suffix.endswith(".gz") else blocks)


def _nifti_grid(grid: Grid) -> Grid:
    if max(grid.shape) > _MAX_NIFTI_AXIS:
        raise UnusableImage(f"NIfTI holds at most {_MAX_NIFTI_AXIS} voxels along an axis. Use .nrrd.")
    orthogonal = nifti.without_shear(grid)
    if (drift := nifti.drift(grid, orthogonal)) > grid.spacing.min() / 2:
        warnings.warn(
            "An image with sheared axes was saved as NIfTI. ITK and Slicer ignore shear in NIfTI, so its axes were "
            f"made orthogonal, which misplaces voxels by up to {drift:.2g} mm. Save it as .nrrd or .mha to keep them.",
            stacklevel=4,
        )
    return orthogonal
