"""The phases of a sequence, from whichever way it is given."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.dicom.series import Series, is_dicom_source
from gaussiandir.io.image_checks import check_frame_count
from gaussiandir.io.image_errors import explaining_failures
from gaussiandir.io.images import ImageSource, check_source, has_image_suffix, read_image
from gaussiandir.io.sequence_files import Index, read_frames, slices_as_frames
from gaussiandir.io.stack_formats import is_stack
from gaussiandir.progress import Progress
from gaussiandir.workflows.dicom.series import series_behind
from gaussiandir.workflows.inputs import path_of
from gaussiandir.workflows.sequence.dicom_phases import dicom_phases
from gaussiandir.workflows.sequence.naming import folder_names, named_phase, natural_order, numbers_in, stem

SequenceSource: TypeAlias = ImageSource | Sequence[ImageSource]


@dataclass(frozen=True, eq=False)
class Phase:
    """`path` opens this phase alone, so a frame of a 4D file has none."""

    name: str
    volume: Volume
    path: str | None = None
    series: Series | None = None


@dataclass(frozen=True, eq=False)
class Cycle:
    phases: list[Phase]
    index: Index = field(default_factory=Index)
    notes: list[str] = field(default_factory=list)

    def named(self, wanted: str | int | os.PathLike[str] | None) -> Phase:
        """By its name or its path. None means the first."""
        if wanted is None:
            return self.phases[0]
        by_path = [phase for phase in self.phases if phase.path and phase.path == path_of(wanted)]
        return by_path[0] if by_path else self.phases[named_phase(str(wanted), [each.name for each in self.phases])]


def listed(source: SequenceSource) -> list[ImageSource]:
    sources = list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    for each in sources:
        check_source(each, "phase")
    return sources


def read_cycle(sources: list[ImageSource], slices_are_phases: bool, progress: Progress) -> Cycle:
    cycle = _from_one(sources[0], progress) if len(sources) == 1 else _from_several(sources, progress)
    if slices_are_phases:
        if len(cycle.phases) != 1:
            raise InputError("Slices can be phases only in one 3D image. Leave --slices-are-phases out.")
        frames = slices_as_frames(cycle.phases[0].volume)
        _check_size(len(frames), frames[0])
        cycle = Cycle([Phase(str(number), frame) for number, frame in enumerate(frames)])
    if len(cycle.phases) < 2:
        raise InputError(
            f"A sequence needs at least two phases, but this has {len(cycle.phases)}. Give a 4D file, a folder with "
            "all phases, or each phase by itself. If the slices of one image are frames, pass --slices-are-phases."
        )
    return cycle


def _from_one(source: ImageSource, progress: Progress) -> Cycle:
    if is_dicom_source(source):
        found, notes = dicom_phases(source)
        readers = [partial(_series_phase, name, series) for name, series in found.items()]
        return Cycle(_read(readers, progress), notes=notes)
    if not isinstance(source, sitk.Image) and os.path.isdir(source) and not is_stack(source):  # noqa: PTH112
        return _from_several(_images_in(Path(source)), progress)
    frames = read_frames(source)
    names = folder_names(len(frames.volumes), frames.index.values)
    return Cycle([Phase(name, volume) for name, volume in zip(names, frames.volumes, strict=True)], frames.index)


def _images_in(folder: Path) -> list[ImageSource]:
    with explaining_failures(folder, "folder"):
        files = sorted(path for path in folder.iterdir() if has_image_suffix(path) and not path.name.startswith("."))
    if len(files) < 2 or not numbers_in([file.name for file in files]):
        held = f"images whose names differ in more than a number ({', '.join(file.name for file in files[:20])})"
        raise InputError(
            f"{folder} holds {held if len(files) > 1 else 'no DICOM phases and no numbered images'}. "
            "Name the 4D file, or the phases one by one in their order."
        )
    return list(files)


def _from_several(sources: list[ImageSource], progress: Progress) -> Cycle:
    paths = [path for path in map(path_of, sources) if path]
    if twice := next((path for path in paths if paths.count(path) > 1), None):
        raise InputError(f"The phase {twice} is given twice. Give each phase once.")
    if len(paths) == len(sources):
        order = natural_order(paths)
        sources, paths = [sources[place] for place in order], [paths[place] for place in order]
    names = folder_names(len(sources), list(map(stem, paths)), [Path(path).parent.name for path in paths])
    return Cycle(_read([partial(_given_phase, *each) for each in zip(names, sources, strict=True)], progress))


def _series_phase(name: str, series: Series) -> Phase:
    return Phase(name, series.read(), series.source, series)


def _given_phase(name: str, source: ImageSource) -> Phase:
    series = series_behind(source, "phase")
    return Phase(name, series.read() if series else read_image(source, "phase"), path_of(source), series)


def _read(readers: Sequence[Callable[[], Phase]], progress: Progress) -> list[Phase]:
    phases = []
    for read in readers:
        phases.append(read())
        _check_size(len(readers), phases[-1].volume)
        progress.reach(len(phases) / len(readers))
    return phases


def _check_size(count: int, volume: Volume) -> None:
    with explaining_failures(None, "sequence"):
        check_frame_count(count, math.prod(volume.grid.shape))
