"""From stored pixels to the values that they stand for. Windows, VOI and presentation tables have no part in that."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from gaussiandir.io.image_checks import UnusableImage

_WHOLE_TYPES = np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32


def calibrated(stored: np.ndarray, dataset: Dataset, path: Path, *, is_rescaled: bool) -> np.ndarray:
    """A real-world value mapping counts only where nothing else calibrates the series: `is_rescaled` says so."""
    try:
        slope, intercept = _number(dataset, "RescaleSlope", 1), _number(dataset, "RescaleIntercept", 0)
        if dataset.get("Modality") == "RTDOSE" and "DoseGridScaling" in dataset:
            slope, intercept = _number(dataset, "DoseGridScaling", np.nan), 0
        elif tables := dataset.get("ModalityLUTSequence"):
            if (slope, intercept) != (1, 0):
                raise ValueError("it has both a Modality LUT and a rescaling")
            return _through_table(stored, tables[0], dataset)
        elif not is_rescaled and (mappings := dataset.get("RealWorldValueMappingSequence")):
            return _real_world_values(stored, list(mappings), dataset)
        if slope == 0 and stored.any():
            raise ValueError("its slope is 0")
        return _rescaled(stored, slope, intercept, dataset)
    except (AttributeError, TypeError, ValueError) as error:
        cause = str(error).replace("'Dataset' object", "an item")
        raise UnusableImage(
            f"has a slice whose values are unknown, {path.name}: {cause}. Export it again, with one calibration."
        ) from error


def _number(dataset: Dataset, keyword: str, default: float) -> float:
    value = dataset.get(keyword)
    if not np.isfinite(number := default if value in (None, "") else float(value)):
        raise ValueError(f"its {keyword} is not a number")
    return number


def _rescaled(stored: np.ndarray, slope: float, intercept: float, dataset: Dataset) -> np.ndarray:
    """Whole numbers stay whole, in the smallest type that holds whatever the stored bits can."""
    if (slope, intercept) == (1, 0):
        return stored
    if stored.dtype.kind != "f" and not (slope % 1 or intercept % 1):
        bits = dataset.BitsStored
        lowest = -(2 ** (bits - 1)) if dataset.PixelRepresentation else 0
        ends = slope * np.array([lowest, lowest + 2**bits - 1, int(stored.min()), int(stored.max())]) + intercept
        for kind in _WHOLE_TYPES:
            if np.iinfo(kind).min <= ends.min() and ends.max() <= np.iinfo(kind).max:
                # A step may wrap round, but the sum fits, and so comes out right.
                factor, offset = np.array([slope, intercept], np.int64).astype(kind)
                return stored.astype(kind) * factor + offset
    return stored.astype(float) * slope + intercept


def _through_table(stored: np.ndarray, table: Dataset, dataset: Dataset) -> np.ndarray:
    """pydicom's own lookup overflows on a signed image's whole range, and takes only 8 or 16 bits an entry."""
    count, first, _ = table.LUTDescriptor
    count, data = count % 2**16 or 2**16, table.LUTData
    if isinstance(data, bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        data = np.frombuffer(data, f"{order}u2" if len(data) >= 2 * count else "u1")
    entries = np.atleast_1d(data).astype(np.uint16)
    if len(entries) < count:
        raise ValueError("its Modality LUT is cut off")
    return entries[:count].take(stored.astype(int) - _as_stored(first, dataset), mode="clip")


def _real_world_values(stored: np.ndarray, mappings: list[Dataset], dataset: Dataset) -> np.ndarray:
    """Each mapping holds from its first stored value to the next one's; the lowest also holds below."""
    spans = [[_mapped_end(each, end, dataset) for end in ("First", "Last")] for each in mappings]
    if any(below[1] >= above[0] for below, above in pairwise(sorted(spans))):
        raise ValueError("it has several real-world value mappings for the same pixels")
    values = np.empty(stored.shape)
    for place, index in enumerate(np.argsort([first for first, _ in spans])):
        mapping, first = mappings[index], spans[index][0]
        where = stored >= first if place else np.ones(stored.shape, bool)
        own = stored[where].astype(float)
        if "RealWorldValueLUTData" in mapping:
            entries = np.atleast_1d(np.array(mapping.RealWorldValueLUTData, float))
            values[where] = entries.take((own - first).astype(int), mode="clip")
        else:
            slope = _number(mapping, "RealWorldValueSlope", np.nan)
            values[where] = own * slope + _number(mapping, "RealWorldValueIntercept", 0)
    return values


def _mapped_end(mapping: Dataset, end: str, dataset: Dataset) -> float:
    if (whole := mapping.get(f"RealWorldValue{end}ValueMapped")) is not None:
        return _as_stored(whole, dataset)
    return mapping.get(f"DoubleFloatRealWorldValue{end}ValueMapped", -np.inf if end == "First" else np.inf)


def _as_stored(value: int, dataset: Dataset) -> int:
    """Such a value has the pixels' sign, whichever type the file gave it."""
    return (value + 2**15) % 2**16 - 2**15 if dataset.get("PixelRepresentation") else value % 2**16
