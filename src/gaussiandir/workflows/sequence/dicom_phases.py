"""The phases in a folder of DICOM files, in the order of the cycle."""

import os
import re

from gaussiandir.errors import InputError
from gaussiandir.io.dicom.series import Series, find_series, split_series
from gaussiandir.io.dicom.text import folded
from gaussiandir.workflows.sequence.naming import folder_names, natural_order, numbers_in

# Scanners export these with the phases, on the same grid.
_PROJECTION = r"(?i)(?<![a-z])(t?mip|t?min-?ip|maxip|aip|ave?g?-?ip|ave|avg|average|mean|untag(ged)?)(?![a-z])"
_PERCENT = r"(\d+(?:\.\d+)?) ?%"


def dicom_phases(source: str | os.PathLike[str]) -> tuple[dict[str, Series], list[str]]:
    """The phases by name, and what was left out. `FOLDER#TEXT` takes the series with that UID or those words."""
    folder, choice = split_series(source)
    found = find_series(folder)
    if choice is not None:
        words = folded(choice)
        found = [each for each in found if words == each.uid or words in folded(each.description)]
        if not found:
            raise InputError(f"No series in {folder} is described as {choice!r}. See `gaussiandir dicom list`.")
    kept = [each for each in found if not re.search(_PROJECTION, each.description)] or found
    if len(gated := [each for each in kept if re.search(_PERCENT, each.description)]) > 2:
        kept = gated
    _check_one_scan(kept, str(folder))
    _check_one_cycle(kept, str(folder))
    notes = [f"The series {each.description!r} is left out, as it is no phase." for each in found if each not in kept]
    return _ordered(kept), notes


def _check_one_scan(found: list[Series], folder: str) -> None:
    first = found[0]
    for other in found[1:]:
        is_alike = (other.modality, other.frame_of_reference) == (first.modality, first.frame_of_reference)
        if not (is_alike and other.grid.matches(first.grid)):
            raise InputError(
                f"{folder} holds series that are not phases of one scan: {first.description!r} and "
                f"{other.description!r} differ in their {'voxels' if is_alike else 'modality or frame of reference'}. "
                f"Choose the phases by words in their description, as in {folder}#Gated, or name them one by one. "
                "`gaussiandir dicom list` shows them all."
            )


def _check_one_cycle(found: list[Series], folder: str) -> None:
    """Two reconstructions of one scan share its grid, and would pass for a cycle of twice the length."""
    marks = [tuple(re.findall(rf"{_PERCENT}|(?<![a-z])(in|ex)", each.description.casefold())) for each in found]
    if len(set(marks)) > 2 and (twice := next((mark for mark in marks if marks.count(mark) > 1), None)):
        first, second, *_ = (each.description for each, mark in zip(found, marks, strict=True) if mark == twice)
        raise InputError(
            f"{folder} holds the same phase twice: {first!r} and {second!r}. Choose one set by words in its "
            f"description, as in {folder}#TEXT, or name the phases one by one. `gaussiandir dicom list` shows them all."
        )


def _ordered(found: list[Series]) -> dict[str, Series]:
    """By percentage, by folder, or else as the scanner numbered them."""
    descriptions, folders = [each.description for each in found], [each.folder.name for each in found]
    order, names = list(range(len(found))), []
    percents = [match[1] for text in descriptions if (match := re.search(_PERCENT, text))]
    # Percentages with different words, such as "25% In" and "75% Ex", measure depth and not time.
    numbers = numbers_in(descriptions)
    if numbers and len(set(map(float, percents))) == len(found):
        order = natural_order(percents)
        agree = numbers_in(folders) == numbers_in(percents)
        names = folders if agree else [f"{float(percent):g}" for percent in percents]
    elif numbers and len(telling := [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]) == 1:
        order, names = natural_order(descriptions), [f"{number:g}" for number in telling[0]]
    elif len(set(folders)) == len(found):
        order, names = natural_order(folders), folders
    given = ([texts[place] for place in order] for texts in (names, descriptions) if texts)
    return dict(zip(folder_names(len(found), *given), (found[place] for place in order), strict=True))
