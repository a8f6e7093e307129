"""Long work that keeps a record of its finished tasks, so that it goes on from there after a kill."""

import errno
import hashlib
import json
import os
import pickle
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.extras import require
from gaussiandir.io.atomic import whole_file, write_failure
from gaussiandir.io.result_members import UNFINISHED
from gaussiandir.progress import Progress
from gaussiandir.version import __version__
from gaussiandir.workflows.large.cluster import Workers

_FORMAT = 1
_RECIPE, _FINISHED, _LOCK = "job.json", "finished.jsonl", "job.lock"


class Job:
    """`folder` is for work in progress, and `resumed` counts the tasks that an earlier run had finished."""

    def __init__(self, folder: Path, workers: Workers) -> None:
        self.folder, self.workers, self.resumed = folder, workers, 0
        self._finished = _read_finished(folder / _FINISHED)

    def run(self, stage: str, task: Callable[[Any], Any], items: Sequence[Any], progress: Progress) -> list[Any]:
        """`task(item)` for every item, as JSON gives it back. Whatever else a task depends on belongs in the recipe."""
        keys = [
            f"{stage} {index} {hashlib.sha256(pickle.dumps(item)).hexdigest()[:16]}" for index, item in enumerate(items)
        ]
        left = [index for index, key in enumerate(keys) if key not in self._finished]
        self.resumed += len(keys) - len(left)
        share_left = len(left) / max(len(keys), 1)
        rest = replace(progress, start=progress.end - share_left * (progress.end - progress.start))
        with closing(self.workers.as_completed(task, [items[index] for index in left], rest)) as results:
            for place, result in results:
                self._record(keys[left[place]], result)
        return [json.loads(self._finished[key])[1] for key in keys]

    def once(self, stage: str, function: Callable[[], Any]) -> Any:
        """`function()`, called in this process unless an earlier run finished it, as JSON gives it back."""
        if stage in self._finished:
            self.resumed += 1
        else:
            self._record(stage, function())
        return json.loads(self._finished[stage])[1]

    def forget(self, prefix: str) -> None:
        """Count the stages whose names start so as not done, before what they made is moved away."""
        self._finished = {key: line for key, line in self._finished.items() if not key.startswith(prefix)}
        with whole_file(self.folder / _FINISHED, overwrite=True) as partial:
            partial.write_bytes(b"".join(self._finished.values()))

    def _record(self, key: str, result: Any) -> None:
        line = json.dumps([key, result], separators=(",", ":")).encode() + b"\n"
        with (self.folder / _FINISHED).open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._finished[key] = line


@contextmanager
def open_job(out: Path, recipe: Mapping[str, Any], workers: Workers) -> Iterator[Job]:
    """A job in `out`, which takes up unfinished work of the same recipe and discards that of any other.

    Its folder goes when the block finishes. If the block fails, the folder stays, unless no task was finished.
    """
    require("large", "Work that can be resumed")
    folder = Path(out).resolve() / UNFINISHED
    record = json.dumps({"format": _FORMAT, "gaussiandir": __version__, "recipe": dict(recipe)}, sort_keys=True)
    with locked(folder / _RECIPE, out):
        job = None
        try:
            if not (folder / _RECIPE).is_file() or (folder / _RECIPE).read_bytes() != record.encode():
                _empty(folder)
                (folder / _RECIPE).write_text(record)
            job = Job(folder, workers)
            workers.share(folder)
            yield job
        except BaseException as error:
            workers.close()
            if not (job._finished if job else (folder / _FINISHED).exists()):
                _empty(folder)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise write_failure(out, error) from error
            raise
        _empty(folder)


def held_bytes(out: Path) -> int:
    """The disk that unfinished work in `out` takes up. A new job either uses it or frees it."""
    total = 0
    for folder, _, names in os.walk(Path(out) / UNFINISHED):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(folder, name).lstat().st_size
    return total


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


def _empty(folder: Path) -> None:
    # The records go first, so that a kill cannot leave them without the work that they vouch for.
    for name in (_FINISHED, _RECIPE):
        (folder / name).unlink(missing_ok=True)
    for entry in list(folder.iterdir()):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != _LOCK:
            entry.unlink()


def _read_finished(path: Path) -> dict[str, bytes]:
    """Each whole record by its key. The file is cut at the first torn one, so that new records follow whole ones."""
    finished: dict[str, bytes] = {}
    if path.exists():
        with path.open("r+b") as file:
            length = 0
            with suppress(ValueError, TypeError):
                while (line := file.readline()).endswith(b"\n"):
                    key, _ = json.loads(line)
                    finished[key] = line
                    length += len(line)
            file.truncate(length)
    return finished
