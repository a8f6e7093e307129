"""Refusing, before it starts, what would need a whole large volume in memory."""

import math

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.image_checks import MAX_VOXELS
from gaussiandir.workflows.large.budget import in_units

COPIES = 3  # Ours, ITK's and the file writer's.


def free_memory() -> int:
    """What the machine has to spare, within the limits of a container or a batch job."""
    import psutil
    from distributed.system import memory_limit

    return int(min(psutil.virtual_memory().available, memory_limit() - psutil.Process().memory_info().rss))


def check_fits(what: str, grid: Grid, bytes_per_voxel: int, remedy: str) -> None:
    count = math.prod(grid.shape)
    if count > MAX_VOXELS:
        raise InputError(f"{what} has {count:,} voxels, but an image in memory has at most {MAX_VOXELS:,}. {remedy}")
    if (needed := count * bytes_per_voxel * COPIES) > (free := free_memory()):
        raise InputError(f"{what} needs about {in_units(needed)} of memory, but {in_units(free)} is free. {remedy}")
