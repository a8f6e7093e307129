"""From stored numbers to the values that they stand for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gaussiandir.io.image_checks import UnusableImage

IDENTITY = (0.0, 1.0)

_AT_ONCE = 1 << 16
_IMAGEJ_POLYNOMIALS, _IMAGEJ_NONE, _IMAGEJ_SIGNED = range(4), 20, (-32768.0, 1.0)
_IMAGEJ_CURVES = {4: "exponential", 5: "power", 6: "log", 7: "Rodbard", 8: "gamma variate", 21: "uncalibrated OD"}


def calibrated_type(stored: np.dtype, coefficients: Sequence[float]) -> np.dtype:
    if tuple(coefficients) == IDENTITY or stored.kind == "f":
        return stored
    return np.dtype(np.int16 if stored.name == "uint16" and tuple(coefficients) == _IMAGEJ_SIGNED else np.float32)


def calibrated(stored: np.ndarray, coefficients: Sequence[float]) -> np.ndarray:
    """A polynomial of the stored numbers, whose coefficients begin with the constant."""
    if tuple(coefficients) == IDENTITY:
        return stored
    flat, values = stored.reshape(-1), np.empty(stored.size, calibrated_type(stored.dtype, coefficients))
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, flat.size, _AT_ONCE):
            given, total = flat[start : start + _AT_ONCE].astype(float), coefficients[-1]
            for coefficient in coefficients[-2::-1]:
                total = total * given + coefficient
            values[start : start + _AT_ONCE] = total
    return values.reshape(stored.shape)


def imagej_calibration(notes: Mapping[str, Any], stored: np.dtype) -> tuple[float, ...]:
    """The coefficients in an ImageJ description. ImageJ calibrates only integers."""
    if "cf" not in notes or stored.kind == "f" or (function := int(notes["cf"])) == _IMAGEJ_NONE:
        return IDENTITY
    names = [f"c{power}" for power in range(function + 2)] if function in _IMAGEJ_POLYNOMIALS else []
    if not names or not all(name in notes and np.isfinite(float(notes[name])) for name in names):
        raise UnusableImage(
            f"has an ImageJ calibration function that cannot be applied ({_IMAGEJ_CURVES.get(function, function)}). "
            "Convert it to 32-bit in ImageJ, which applies the function, and save it again."
        )
    coefficients = tuple(float(notes[name]) for name in names)
    return IDENTITY if stored.kind == "i" and coefficients == _IMAGEJ_SIGNED else coefficients  # signed already
