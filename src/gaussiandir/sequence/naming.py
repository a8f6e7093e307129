"""The order of phases and their names, from the numbers in what they are called."""

import re
from collections.abc import Sequence
from pathlib import Path

from gaussiandir.errors import InputError

_NUMBER = r"\d+(?:\.\d+)?"
_WORD = r"[^\W_\d]+|\d+"
_PHASE_WORD = r"(?i)[ptf]|ph|phase|frame|time|vol|volume|im|img|image|scan|series|ct|mr|mri|cine|in|ex"
_SUFFIX = r"(?i)\.(nii\.gz|nii|nrrd|nhdr|mha|mhd|tiff?|ome\.zarr)$"


def numbers_in(texts: Sequence[str]) -> list[tuple[float, ...]] | None:
    """Each text's numbers, if the texts differ in those and in nothing else."""
    numbers = [tuple(map(float, re.findall(_NUMBER, text))) for text in texts]
    wordings = {re.sub(_NUMBER, "0", text).casefold() for text in texts}
    return numbers if len(wordings) == 1 and len(set(numbers)) == len(texts) else None


def natural_order(texts: Sequence[str]) -> list[int]:
    """2 before 10, if the texts differ only in their numbers. Any others stay in their order."""
    numbers = numbers_in(texts)
    return sorted(range(len(texts)), key=numbers.__getitem__) if numbers else list(range(len(texts)))


def folder_names(count: int, *candidates: Sequence[str]) -> list[str]:
    """The first of these lists that tells all phases apart, made safe for folders. Otherwise they count from 0."""
    for texts in candidates:
        names = [re.sub(r"[^\w.+-]+", "_", text)[:60].strip("._") for text in texts]
        if all(names) and len({name.casefold() for name in names}) == count:
            return names
    return [str(number) for number in range(count)]


def without_common_words(names: Sequence[str]) -> list[str]:
    """What all the files' names share is often the patient's, unless it says what a phase is.

    >>> without_common_words(["Smith_John_phase_00", "Smith_John_phase_10"])
    ['phase_00', 'phase_10']
    """
    words = [re.findall(_WORD, name) for name in names]
    common = {word for word in set(words[0]).intersection(*words) if not re.fullmatch(_PHASE_WORD, word)}
    shortened = [re.sub(_WORD, lambda word: "" if word[0] in common else word[0], name) for name in names]
    return folder_names(len(names), [re.sub(r"([_.-])[_.-]+", r"\1", name).strip("_.-") for name in shortened])


def stem(path: str) -> str:
    return re.sub(_SUFFIX, "", Path(path).name)


def named_phase(wanted: str, names: Sequence[str]) -> int:
    """A phase by its name, or by the number in its name: "50%" finds T50."""
    text = wanted.strip().casefold()
    fitting = [place for place, name in enumerate(names) if name.casefold() in (text, stem(text))]
    if not fitting and re.fullmatch(rf"{_NUMBER} ?%?", text) and (numbers := numbers_in(names)):
        telling = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
        fitting = [place for place, number in enumerate(telling[0]) if number == float(text.rstrip("%"))]
    if len(fitting) != 1:
        listed = ", ".join(names[:30]) + ", and more" * (len(names) > 30)
        raise InputError(f"No single phase is called {wanted!r}. Choose the reference among {listed}.")
    return fitting[0]
