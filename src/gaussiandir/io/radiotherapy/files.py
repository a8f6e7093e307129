"""What reading and writing structure sets and doses have in common."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom import Dataset, config

from gaussiandir.errors import InputError
from gaussiandir.io.dicom.derived import read_dataset
from gaussiandir.io.dicom.headers import quietly
from gaussiandir.io.radiotherapy.kinds import SOP_CLASSES, files_of_kind


@contextmanager
def opened(path: str | os.PathLike[str], modality: str, role: str) -> Iterator[tuple[Path, Dataset]]:
    """A file, or the only one of its kind in a folder. What the block finds missing or malformed is an InputError."""
    path = Path(path)
    if path.is_dir():
        found = files_of_kind(path, modality)
        if len(found) != 1:
            listed = f": {', '.join(file.name for file in found[:10])}" * bool(found)
            raise InputError(f"The folder {path} holds {len(found) or 'no'} {modality} files{listed}. Give one file.")
        path = found[0]
    with _decimals_as_arrays(modality == "RTSTRUCT"):
        dataset = read_dataset(path, role, pixels=modality == "RTDOSE")
    if dataset.SOPClassUID != SOP_CLASSES[modality]:
        kind = getattr(dataset.SOPClassUID, "name", "another kind")
        raise InputError(f"The {role} {path} is not an {modality}, but {kind}. Give an {modality} file.")
    try:
        with quietly():
            yield path, dataset
    except InputError:
        raise
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).replace("'FileDataset' object", "it").replace("'Dataset' object", "an item")
        raise InputError(f"The {role} {path} is incomplete or damaged ({cause}). Export it again.") from error


@contextmanager
def _decimals_as_arrays(wanted: bool) -> Iterator[None]:
    """pydicom otherwise makes an object of each coordinate, which for a body outline takes a gigabyte."""
    before, config.use_DS_numpy = config.use_DS_numpy, wanted
    try:
        yield
    finally:
        config.use_DS_numpy = before


def numbers(dataset: Dataset, keyword: str) -> np.ndarray:
    """An attribute's values, however many there are."""
    value = dataset.get(keyword)
    return np.empty(0) if value is None or isinstance(value, str) else np.array(value, float).ravel()
