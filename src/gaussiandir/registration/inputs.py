"""Reading the images of a registration, and refusing those that cannot be registered."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussiandir.compiled.together import together
from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.resample import mask_on
from gaussiandir.io.images.image_files import ImageSource, read_grid, read_image
from gaussiandir.io.images.nifti_forms import onto_scan
from gaussiandir.io.images.stacks import VoxelSize, is_stack, told_size
from gaussiandir.io.images.voxel_sizes import lacks_voxel_size, sized_like, sized_pair, sizes_that_apply
from gaussiandir.results.labels import read_mask
from gaussiandir.results.wrong_side import wrong_scan_warning

_LEAST_VOXELS_ACROSS = 8
_LEAST_MASK_VOXELS = 64


@dataclass(frozen=True)
class Inputs:
    """Masks are boolean, and on their image's grid."""

    fixed: Volume
    moving: Volume
    fixed_mask: Volume | None
    moving_mask: Volume | None
    notes: tuple[str, ...] = ()


def _size(grid: Grid) -> str:
    return "×".join(map(str, grid.shape[::-1][: grid.dimension]))


def _read_scan(source: ImageSource, role: str) -> Volume:
    return check_scan(read_image(source, f"{role} image"), role)


def check_scan(volume: Volume, role: str) -> Volume:
    if sorted(volume.grid.shape)[1] < _LEAST_VOXELS_ACROSS:
        raise InputError(
            f"The {role} image has only {_size(volume.grid)} voxels. "
            f"Give one with at least {_LEAST_VOXELS_ACROSS} along two axes."
        )
    values = volume.array
    if values.dtype.kind == "f" and not (known := np.isfinite(values)).all():
        values = values[known]
    if not values.size or values.min() == values.max():
        content = f"every voxel is {values.flat[0]:g}" if values.size else "no voxel is a number"
        raise InputError(
            f"The {role} image is blank: {content}. Check that it is the right file, and was exported whole."
        )
    return volume


def sized_inputs(
    scans: tuple[ImageSource, ImageSource],
    masks: tuple[ImageSource | None, ImageSource | None],
    **sizes: VoxelSize | None,
) -> tuple[Any, ...]:
    """Both scans and both masks, with the three voxel sizes that `register` takes. A stack's mask follows its scan."""
    for name in (name for name, size in sizes.items() if size is not None):
        if name not in sizes_that_apply([scans[0], masks[0]], [scans[1], masks[1]]):
            for scan, role in zip(scans, ("fixed", "moving"), strict=True):
                read_grid(scan, f"{role} image")  # It may have a better reason.
            raise InputError(f"`{name}` applies to TIFF and OME-Zarr, and other images have their own. Leave it out.")
    given = sizes["voxel_size"], sizes["fixed_voxel_size"], sizes["moving_voxel_size"]
    alone = [None if is_stack(scan) else mask for scan, mask in zip(scans, masks, strict=True)]
    sized = sized_pair(alone[0], alone[1], *given)
    return *sized_pair(*scans, *given), *(masks[side] if alone[side] is None else sized[side] for side in (0, 1))


def _read_mask(
    source: ImageSource | None, scan: ImageSource, image: Volume, role: str, other: Grid, notes: list[str]
) -> Volume | None:
    if source is None:
        return None
    source = sized_like(source, image.grid, overrules=told_size(scan) is not None)
    if is_stack(scan) and lacks_voxel_size(source):
        raise InputError(
            f"The {role} mask states no voxel size, and does not have the {_size(image.grid)} voxels of its image. "
            "Save it with its voxel size, or draw it on that image."
        )
    mask = read_mask(source, role, scan, image.grid)
    if mask.grid.dimension != image.grid.dimension:
        raise InputError(f"The {role} mask is {mask.grid.dimension}D, but its image is not. Give a mask of that image.")
    notes += wrong_scan_warning(mask, role, "mask", image.grid, other)
    marked = mask.array
    if not marked.any():
        raise InputError(
            f"The {role} mask is empty. Mark the region to register with values above 0, or leave the mask out."
        )
    marked = mask_on(Volume(marked, onto_scan(mask.grid, image.grid)), image.grid)
    if (count := np.count_nonzero(marked)) < _LEAST_MASK_VOXELS:
        raise InputError(
            f"The {role} mask covers {count} voxels of the {role} image, and at least {_LEAST_MASK_VOXELS} are needed. "
            "Check that it belongs to that image, or draw a larger one."
        )
    return Volume(marked, image.grid)


def _check_comparable(fixed: Grid, moving: Grid) -> None:
    kinds = ["3D" if grid.free_axes.all() else "2D" for grid in (fixed, moving)]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"The fixed image is {kinds[0]} ({_size(fixed)}) but the moving image is {kinds[1]} ({_size(moving)}). "
            "Give two volumes or two slices."
        )
    if fixed.dimension != moving.dimension or (fixed.free_axes != moving.free_axes).any():
        raise InputError(
            f"The two slices are stored differently ({_size(fixed)} and {_size(moving)}). "
            "Save both as 2D images, or both as one slice along the same axis."
        )


def read_inputs(
    fixed: ImageSource,
    moving: ImageSource,
    fixed_mask: ImageSource | None,
    moving_mask: ImageSource | None,
) -> Inputs:
    images = together(lambda: _read_scan(fixed, "fixed"), lambda: _read_scan(moving, "moving"))
    _check_comparable(images[0].grid, images[1].grid)
    notes: list[str] = []
    masks = (
        _read_mask(fixed_mask, fixed, images[0], "fixed", images[1].grid, notes),
        _read_mask(moving_mask, moving, images[1], "moving", images[0].grid, notes),
    )
    return Inputs(images[0], images[1], *masks, tuple(notes))
