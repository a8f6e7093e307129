"""How much memory and disk a job may use, and refusing beforehand what would not fit."""

import math
import re
import shutil
from pathlib import Path

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid
from gaussiandir.io.images.checks import MAX_VOXELS

_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(ib?|b)?|b)?")
_LEAST_MEMORY = 10**6
COPIES = 3  # Ours, ITK's and the file writer's.


def parse_memory(text_or_bytes: str | float) -> int:
    """Bytes. GB is decimal; GiB is binary, and so is a bare G, as job schedulers mean it.

    >>> parse_memory("4GiB"), parse_memory("512 mb")
    (4294967296, 512000000)
    """
    amount = _AMOUNT.fullmatch(str(text_or_bytes).strip().lower())
    if amount is None:
        raise InputError(f"Cannot read {text_or_bytes!r} as an amount of memory. Write it like 4GiB or 512MB.")
    number, prefix, ending = amount.groups()
    unit = (1000 if ending == "b" else 1024) ** (1 + "kmgt".index(prefix)) if prefix else 1
    size = round(float(number) * unit)
    if size < _LEAST_MEMORY:
        raise InputError(f"A memory of {text_or_bytes!r} is only {size} bytes. Give an amount with a unit, like 4GiB.")
    return size


def in_units(size: float) -> str:
    """A number of bytes, for a message.

    >>> in_units(3 * 2**29)
    '1.5 GiB'
    """
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def check_disk(folder: Path, needed_bytes: float) -> None:
    """Refuse unless the disk that holds `folder`, or would hold it, has that much free."""
    place = Path(folder).resolve()
    free = shutil.disk_usage(next(parent for parent in (place, *place.parents) if parent.exists())).free
    if free < needed_bytes:
        raise InputError(
            f"The work needs {in_units(needed_bytes)} of disk in {folder}, but only {in_units(free)} is free. "
            "Make room, or choose a folder on another disk."
        )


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
