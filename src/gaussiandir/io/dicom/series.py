"""The image series in a folder, the volumes that share one, and choosing one of them with `FOLDER#SERIES`."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.dicom.names import Patient, folded
from gaussiandir.io.dicom.slices import Slice, dicom_files, find_slices, is_rescaled, read_slices, stacked
from gaussiandir.io.dicom.tags import MANUFACTURER, damaged_file
from gaussiandir.io.images.checks import UnusableImage, explaining_failures
from gaussiandir.io.images.stacks import is_stack

# Not the instance number or the clock, which would also "sort" a cine CT that was never binned by phase.
_TELLING_TAGS = (
    "respiratory_phase",
    "cardiac_phase",
    "time_point",
    "trigger_time",
    "echo_time",
    "b_value",
    "comment",
    "description",
    "image_type",
    "acquisition",
)
_MOST_LISTED = 20


def _split_phases(slices: list[Slice]) -> list[tuple[str, list[Slice]]]:
    """Each volume with what marks it, such as "time point 2". Slices that nothing tells apart stay together."""
    try:
        places = {each: tuple(np.round(each.numbers("position", 3), 2)) for each in slices}
    except UnusableImage:
        return [("", slices)]
    stacks: dict[tuple[float, ...], list[Slice]] = defaultdict(list)
    for each, place in places.items():
        stacks[place].append(each)
    if len(stacks) == len(slices):
        return [("", slices)]
    for name in _TELLING_TAGS:
        groups: dict[str, list[Slice]] = defaultdict(list)
        for each in slices:
            groups[each.tags.get(name, "")].append(each)
        if all(len(stacks) / 2 < len(group) == len({places[each] for each in group}) for group in groups.values()):
            return [(f"{name.replace('_', ' ')} {value}", groups[value]) for value in sorted(groups, key=by_number)]
    return _by_trigger_order(list(stacks.values())) or [("", slices)]


def by_number(text: str) -> tuple[float, str]:
    try:
        return float(text.rstrip("% ")), text
    except ValueError:
        return np.inf, text


def _by_trigger_order(stacks: list[list[Slice]]) -> list[tuple[str, list[Slice]]]:
    """In cine MRI each slice has its own heartbeat, so the times differ but their order holds."""
    timed = [{each.tags.get("trigger_time", ""): each for each in stack} for stack in stacks]
    if any(not len(times) == len(stack) == len(stacks[0]) for times, stack in zip(timed, stacks, strict=True)):
        return []
    ordered = ([times[time] for time in sorted(times, key=by_number)] for times in timed)
    return [(f"frame {number}", list(frame)) for number, frame in enumerate(zip(*ordered, strict=True), 1)]


@dataclass(frozen=True, eq=False)
class Series:
    """One volume's slices. Where they form no regular volume, `files`, `grid` and `read` raise InputError."""

    uid: str
    description: str
    modality: str
    date: str
    frame_of_reference: str
    phase: int | None  # From 1, among the volumes that share this UID.
    slices: list[Slice] = field(repr=False)
    damaged: list[Path] = field(repr=False)

    @property
    def key(self) -> str:
        return self.uid if self.phase is None else f"{self.uid}@{self.phase}"

    @property
    def patient(self) -> Patient:
        return Patient(*(self.slices[0].tags.get(name, "") for name in ("patient_id", "patient_name", "birth_date")))

    @property
    def padding(self) -> tuple[float, float] | None:
        """The lowest and the highest value that mark pixels as padding."""
        from gaussiandir.io.dicom.pixels import read_padding  # It loads pydicom.

        with explaining_failures(self.source, "series"):
            return read_padding(self.slices[0].path, is_rescaled=is_rescaled(self.slices))

    @cached_property
    def folder(self) -> Path:
        return Path(os.path.commonpath([each.path.absolute().parent for each in self.slices]))

    @property
    def source(self) -> str:
        """A name that opens this series, whatever else is put into its folder."""
        return f"{self.folder}#{self.key}" if self.key else str(self.folder)

    @property
    def files(self) -> list[Path]:
        """In the order of the grid's first axis."""
        with explaining_failures(self.source, "series"):
            return [each.path for each in self.layout[0]]

    @property
    def grid(self) -> Grid:
        with explaining_failures(self.source, "series"):
            return self.layout[1]

    def read(self) -> Volume:
        with explaining_failures(self.source, "series"):
            return read_slices(*self.layout, vectors=False)

    @cached_property
    def layout(self) -> tuple[list[Slice], Grid]:
        if self.damaged:
            raise damaged_file(self.damaged[0])
        return stacked(self.slices)


def find_series(folder: str | os.PathLike[str]) -> list[Series]:
    """The scans at any depth, by date and series number. Localisers, doses and screen captures are passed over."""
    with explaining_failures(folder, "folder"):
        return _grouped(*find_slices(Path(folder)))


def open_series(source: str | os.PathLike[str], role: str) -> Series:
    """The only series in a folder, or the one that `FOLDER#SERIES` names. Its slices form a regular volume."""
    with explaining_failures(source, role):
        if Path(source).is_file():
            raise UnusableImage("is a file. Give a folder of DICOM slices.")
        series = _chosen(source)
        _ = series.layout
        return series


def is_dicom_source(source: object) -> bool:
    """Whether this names a folder with DICOM files in it, with or without `#SERIES`."""
    if not isinstance(source, str | os.PathLike) or is_stack(source):
        return False
    try:
        return any(dicom_files(split_series(source)[0]))
    except (OSError, UnusableImage):
        return False


def split_series(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The folder and the choice in `FOLDER#SERIES`. Either may hold a `#`, and a description a slash."""
    text = os.fspath(source)
    if not os.path.lexists(text):
        for mark in reversed(list(re.finditer("#", text))):
            if os.path.isdir(text[: mark.start()]):  # noqa: PTH112, as Path's raises where there is no permission.
                return Path(text[: mark.start()]), text[mark.end() :]
    return Path(text), None


def read_grid(source: Path) -> Grid:
    return _chosen(source).layout[1]


def read_volume(source: Path, *, vectors: bool) -> Volume:
    return read_slices(*_chosen(source).layout, vectors=vectors)


def _grouped(slices: list[Slice], damaged: list[Path]) -> list[Series]:
    if damaged and not slices:
        raise damaged_file(damaged[0])
    by_uid: dict[str, list[Slice]] = defaultdict(list)
    for each in slices:
        by_uid[each.tags.get("series", "")].append(each)

    def order(uid: str) -> tuple[object, ...]:
        tags = by_uid[uid][0].tags
        is_ours = tags.get("manufacturer") == MANUFACTURER  # Last, so that a result does not renumber its scans.
        return is_ours, tags.get("date", ""), tags.get("time", ""), by_number(tags.get("series_number", "")), uid

    found = []
    for uid in sorted(by_uid, key=order):
        phases = _split_phases(by_uid[uid])
        for number, (mark, members) in enumerate(phases, 1):
            tags, folders = defaultdict(str, members[0].tags), {each.path.parent for each in members}
            description = ", ".join(filter(None, (tags["description"], mark)))
            # A damaged file does not say whose it is, and might be the last slice of any series beside it.
            beside = [path for path in damaged if path.parent in folders]
            facts = tags["modality"], tags["date"], tags["frame_of_reference"]
            found.append(Series(uid, description, *facts, number if mark else None, members, beside))
    return found


def _chosen(source: str | os.PathLike[str]) -> Series:
    folder, choice = split_series(source)
    slices, damaged = find_slices(folder)
    found = _grouped(slices, damaged)
    if not found:
        inner = sorted(entry.name for entry in folder.iterdir() if entry.is_dir() and not entry.name.startswith("."))
        remedy = f"one of the folders in it, such as {inner[0]}" if inner else "an image file, or a folder of slices"
        raise UnusableImage(f"is a folder with no DICOM images. Give {remedy}.")
    if choice is not None:
        fitting = _named(found, choice.strip())
        fault = f"has {len(fitting) or 'no'} DICOM series that {choice!r} could mean. It holds"
    else:
        # A scan in the folder itself goes before those in folders below it, such as a result's.
        fitting = [each for each in found if each.folder == folder.absolute()] or found
        if len(fitting[0].slices) == 1 or any(each.path.parent != folder for each in fitting[0].slices):
            fitting = found
        if damaged and len(found) == 1:
            raise damaged_file(damaged[0])
        fault = f"holds {len(found)} DICOM series"
    if len(fitting) == 1:
        return fitting[0]
    raise UnusableImage(f"{fault}: {_listed(found)}. Choose one, as in {folder}#1.")


def _named(found: list[Series], choice: str) -> list[Series]:
    wanted = folded(choice)
    exact = [
        each
        for number, each in enumerate(found, 1)
        if wanted in (str(number), each.key, each.uid, folded(each.description))
    ]
    if exact or re.fullmatch(r"[\d.@]*", choice):  # A mistyped number must not pass for part of a description.
        return exact
    return [
        each for each in found if re.search(rf"(?<!\w)(?<!\d\.){re.escape(wanted)}(?!\w)", folded(each.description))
    ]


def _listed(found: list[Series]) -> str:
    entries = [
        f"#{number} {each.modality} {each.description!r}, {len(each.slices)} file{'s' * (len(each.slices) > 1)}"
        for number, each in enumerate(found[:_MOST_LISTED], 1)
    ]
    return "; ".join(entries + ["for more, see `gaussiandir dicom list`"] * (len(found) > _MOST_LISTED))
