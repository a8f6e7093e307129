"""Long work that keeps a record of its finished tasks, so that it goes on from there after a kill or a power cut.

Syncing each chunk would be slow. A record holds the checksums of the chunks that its task wrote instead, and a job that
resumes keeps nothing else.
"""

import errno
import hashlib
import json
import os
import pickle
import re
import shutil
import socket
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gaussiandir.cluster.watched_input import Reading, WatchedVoxels, noted_readings
from gaussiandir.cluster.workers import Workers
from gaussiandir.errors import InputError
from gaussiandir.extras import require
from gaussiandir.io.atomic import write_durably, write_failure
from gaussiandir.io.images.zarr_voxels import before_writing
from gaussiandir.io.result_members import JOB_LOCK, JOB_RECIPE, LITTER, UNFINISHED, checksum_of
from gaussiandir.progress import Progress
from gaussiandir.version import __version__

_FORMAT = 2
_RECIPE, _FINISHED, _LOCK = JOB_RECIPE, "finished.jsonl", JOB_LOCK
_PASSING_NAME = re.compile(r"(run|probe|\.partial)-[0-9a-f]{12}(\.lock)?|\.nfs\w+|\._.+")
_QUIET = Progress()


@dataclass(frozen=True)
class _Outcome:
    """`written` has the checksum of each chunk, by its place in the job's folder."""

    result: Any
    written: dict[str, int]
    readings: list[Reading]
    host: str


def _attempt(task: Callable[[Any], Any], mark: Path, item: Any) -> _Outcome:
    files: set[str] = set()

    def note(chunks: list[str]) -> None:
        # A user's cluster cannot be made to stop a task, and by now the folder may be another job's.
        if not mark.exists():
            raise InputError(f"{mark.parent} was emptied while the work went on. Run the command again.")
        files.update(chunks)

    context, readings = copy_context(), list[Reading]()
    context.run(before_writing.set, note)
    context.run(noted_readings.set, readings)
    try:
        result = context.run(task, item)
    except InputError:
        if all(reading.checksum is not None for reading in readings):
            raise
        result = None  # Only the job can tell whether the input or the worker is at fault.
    written = {Path(file).relative_to(mark.parent).as_posix(): checksum_of(Path(file)) for file in sorted(files)}
    return _Outcome(result, written, readings, socket.gethostname())


class ResumableJob:
    """`folder` is for work in progress, and `resumed` counts the tasks that an earlier run had finished.

    Of what is in the folder, a later run keeps only the chunks that finished tasks wrote.
    """

    def __init__(self, mark: Path, workers: Workers, finished: dict[str, str], inputs: Iterable[WatchedVoxels]) -> None:
        self.folder, self.workers, self.resumed = mark.parent, workers, 0
        self.has_earlier_work = bool(finished)
        self._mark, self._finished, self._inputs = mark, finished, {(each.role, each.part): each for each in inputs}

    def run(self, stage: str, task: Callable[[Any], Any], items: Sequence[Any], progress: Progress) -> list[Any]:
        """`task(item)` for every item, as JSON gives it back. Whatever else a task depends on belongs in the recipe."""
        keys = [
            f"{stage} {index} {hashlib.sha256(pickle.dumps(item)).hexdigest()[:16]}" for index, item in enumerate(items)
        ]
        left = [index for index, key in enumerate(keys) if key not in self._finished]
        self.resumed += len(keys) - len(left)
        share_left = len(left) / max(len(keys), 1)
        rest = replace(progress, start=progress.end - share_left * (progress.end - progress.start))
        attempt = partial(_attempt, task, self._mark)
        with closing(self.workers.as_completed(attempt, [items[index] for index in left], rest)) as outcomes:
            for place, outcome in outcomes:
                self._record(keys[left[place]], outcome)
        return [json.loads(self._finished[key]) for key in keys]

    def once(self, stage: str, function: Callable[[], Any]) -> Any:
        """`function()`, called in this process unless an earlier run finished it, as JSON gives it back."""
        if stage in self._finished:
            self.resumed += 1
        else:
            self._record(stage, _attempt(lambda _: function(), self._mark, None))
        return json.loads(self._finished[stage])

    def _record(self, key: str, outcome: _Outcome) -> None:
        for reading in outcome.readings:
            self._inputs[reading.role, reading.part].confirm(reading, outcome.host)
        with (self.folder / _FINISHED).open("ab") as file:
            file.write(json.dumps([key, outcome.result, outcome.written], separators=(",", ":")).encode() + b"\n")
        self._finished[key] = json.dumps(outcome.result)


@contextmanager
def open_job(
    out: Path,
    recipe: Mapping[str, Any],
    workers: Workers,
    inputs: Iterable[WatchedVoxels] = (),
    progress: Progress = _QUIET,
    *,
    folder: Path | None = None,
) -> Iterator[ResumableJob]:
    """A job in `out`, which takes up unfinished work of the same recipe and discards that of any other.

    Its folder goes when the block finishes. If the block fails, only what finished tasks wrote stays.
    `inputs` are those that tasks read from the disk. `folder` is for work that cannot be kept inside `out`.
    """
    require("large", "Work that can be resumed")
    folder = folder or Path(out).resolve() / UNFINISHED
    record = json.dumps({"format": _FORMAT, "gaussiandir": __version__, "recipe": dict(recipe)}, sort_keys=True)
    _check_is_ours(folder)
    with locked(folder / _RECIPE, out):
        mark = None
        try:
            set_privacy(folder, private=workers.are_local)
            if not (folder / _RECIPE).is_file() or (folder / _RECIPE).read_bytes() != record.encode():
                _empty(folder)
                write_durably(folder / _RECIPE, record.encode(), overwrite=False)
            finished = _finished_work(folder, _is_intact, progress)
            mark = workers.share(folder)
            yield ResumableJob(mark, workers, finished, inputs)
        except BaseException as error:
            workers.close()
            if mark is not None:
                mark.unlink(missing_ok=True)
            with suppress(OSError, InputError):  # Its disk may be the cause.
                if not _finished_work(folder, lambda *_: True, _QUIET):
                    _empty(folder)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise write_failure(out, error) from error
            raise
        _empty(folder)


def set_privacy(folder: Path, *, private: bool) -> None:
    """Close a folder of scratch to all but its owner; or, for workers of other accounts, open it as a new one is."""
    probe = folder / f"probe-{os.urandom(6).hex()}"
    with suppress(OSError):  # Some disks keep no permissions.
        probe.mkdir()
        usual = stat.S_IMODE(probe.stat().st_mode)
        probe.rmdir()
        folder.chmod(usual & ~0o077 if private else usual)


def held_bytes(out: Path, *, folder: Path | None = None) -> int:
    """The disk that unfinished work in `out`, or in `folder`, takes up. A new job either uses it or frees it."""
    total = 0
    for inner, _, names in os.walk(folder or Path(out) / UNFINISHED):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(inner, name).lstat().st_size
    return total


def is_bookkeeping(name: str) -> bool:
    """Whether any job may have a file or folder of this name in its folder, whatever its work."""
    return name in (_RECIPE, _FINISHED, _LOCK, *LITTER) or bool(_PASSING_NAME.fullmatch(name))


@contextmanager
def locked(record: Path, out: Path) -> Iterator[None]:
    """Make a record's folder and keep other jobs out. If it ends up empty, it goes, with the folders made for it."""
    from filelock import FileLock, Timeout

    folder = record.parent
    lock = FileLock(folder / _LOCK)
    try:
        made = [folder, *(parent for parent in folder.parents if not parent.exists())]
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another job is working in {out}. Wait for it to end, or choose another folder.") from error
    except OSError as error:
        raise write_failure(out, error) from error
    try:
        yield
    finally:
        lock.release()
        if not record.exists():
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                for place in made:
                    place.rmdir()


def _check_is_ours(folder: Path) -> None:
    with suppress(OSError):
        names = {entry.name for entry in folder.iterdir()}.difference(LITTER)
        if names and not names & {_RECIPE, _LOCK}:
            raise InputError(f"{folder} is in the way, and no job wrote it. Move it, or choose another folder.")


def _empty(folder: Path) -> None:
    # The record of finished tasks goes first, and the recipe last, as it marks what a kill leaves as ours.
    (folder / _FINISHED).unlink(missing_ok=True)
    for entry in list(folder.iterdir()):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name not in (_LOCK, _RECIPE):
            entry.unlink()
    (folder / _RECIPE).unlink(missing_ok=True)


def _finished_work(folder: Path, is_intact: Callable[[Path, int], bool], progress: Progress) -> dict[str, str]:
    """The result of each task whose chunks are intact, as JSON by its key. All other records and files are deleted."""
    lines = (folder / _FINISHED).read_bytes().splitlines(keepends=True) if (folder / _FINISHED).exists() else []
    finished, kept_lines, kept_files, damaged_stage = {}, [], {_RECIPE, _FINISHED, _LOCK}, None
    for number, line in enumerate(lines):
        progress.reach(number / len(lines))
        try:
            key, result, written = json.loads(line)
        except (ValueError, TypeError):
            break
        stage = key.partition(" ")[0]
        # What is made again may differ by rounding, so the stages that were built on it go too.
        if not line.endswith(b"\n") or damaged_stage not in (None, stage):
            break
        if all(is_intact(folder / name, checksum) for name, checksum in written.items()):
            finished[key] = json.dumps(result)
            kept_lines.append(line)
            kept_files.update(written)
        else:
            damaged_stage = stage
    if len(kept_lines) < len(lines):
        write_durably(folder / _FINISHED, b"".join(kept_lines), overwrite=True)
    for inner, _, names in os.walk(folder):
        for file in (Path(inner, name) for name in names):
            if file.relative_to(folder).as_posix() not in kept_files:
                file.unlink(missing_ok=True)
    return finished


def _is_intact(file: Path, checksum: int) -> bool:
    try:
        return checksum_of(file) == checksum
    except OSError:
        return False
