"""The voxel size that a user gives for images whose files have none."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gaussiandir.errors import InputError

VoxelSize: TypeAlias = str | float | Sequence[float] | np.ndarray

_SYMBOLS = {"pm": 1e-9, "nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "dm": 100.0, "m": 1e3, "micron": 1e-3}
_SYMBOLS |= {"angstrom": 1e-7, "å": 1e-7, "in": 25.4, "inch": 25.4}
_PREFIXES = {"pico": 1e-9, "nano": 1e-6, "micro": 1e-3, "milli": 1.0, "centi": 10.0, "deci": 100.0, "": 1e3}
_MILLIMETRES = _SYMBOLS | {prefix + word: size for prefix, size in _PREFIXES.items() for word in ("meter", "metre")}
_UNIT = r"(?<![^\W\d_])(?!e[-+]?\d)[^\W\d_x]+"


def millimetres_in(unit: object) -> float | None:
    """The length of a unit, or None if it names no length. ImageJ writes µ as an escape, and some write Latin-1."""
    name = re.sub("[µμ\udcb5]|\\\\u00b5", "u", str(unit).strip().lower())
    return _MILLIMETRES.get(re.sub("(?<=ch)es$|(?<=..)s$", "", name))


def parse_voxel_size(given: VoxelSize) -> tuple[float, float, float]:
    """x, y and z in millimetres, from three numbers or one, which are micrometres unless text names a unit.

    >>> parse_voxel_size("5,5,10"), parse_voxel_size("0,05 mm")
    ((0.005, 0.005, 0.01), (0.05, 0.05, 0.05))
    """
    try:
        numbers, unit = _numbers_and_unit(given) if isinstance(given, str) else (given, 1e-3)
        sizes = np.broadcast_to(np.asarray(numbers, float), 3) * unit
        if not np.all((sizes > 1e-9) & (sizes < 1e6)):
            raise ValueError("not a length")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The voxel size {given!r} is not understood. Give three positive numbers for x, y and z, in micrometres "
            'unless you name one unit: --voxel-size 6.45,6.45,10 or --voxel-size "0.05x0.05x0.1 mm".'
        ) from error
    x, y, z = (float(f"{size:.12g}") for size in sizes)
    return x, y, z


def _numbers_and_unit(text: str) -> tuple[list[float], float]:
    text = re.sub(r"[x×*;]", " ", text.lower().strip("()[] "))
    (unit,) = {millimetres_in(name) for name in re.findall(_UNIT, text)} or {1e-3}
    if unit is None:
        raise ValueError("not a unit")
    text = re.sub(_UNIT, " ", text).strip()
    words = re.split(r"\s*,\s+|\s+,?\s*", text)
    # "5,10" could be 5.1 or a forgotten third number, so a lone decimal comma needs a 0 before it.
    if len(words) == 3 or re.fullmatch(r"0,\d+", text):
        return [float(word.replace(",", ".")) for word in words], unit
    return [float(word) for word in text.split(",")], unit
