"""How much memory a job may use, and whether the disk has room for it."""

import re
import shutil
from pathlib import Path

from gaussiandir.errors import InputError

_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(ib?|b)?|b)?")
_LEAST_MEMORY = 10**6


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
