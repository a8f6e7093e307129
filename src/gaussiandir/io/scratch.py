"""Hidden places for unfinished work, which may hold scans, and the removal of those that a killed process left.

Each has a lock file beside it, which its process holds. The system frees a lock however the process ends, so whoever
can take it knows that the work is abandoned, also from another container or machine.
"""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gaussiandir.io.result_members import JOB_LOCK, JOB_RECIPE, UNFINISHED

if sys.platform != "win32":
    import fcntl

_LOCK = ".lock"
_NAME = re.compile(r"(\.(?:partial|previous)-[0-9a-f]{12}(?:[0-9a-f]{8})?)(?:\.lock|-.*)?")


@contextmanager
def scratch_folder(parent: str | os.PathLike[str] | None = None, *, private: bool = True) -> Iterator[Path]:
    """An empty folder that goes when the block ends, by default in the temporary folder."""
    parent = Path(parent or tempfile.gettempdir())
    remove_abandoned(parent)
    lock = _new_lock(parent)
    folder = Path(lock.name.removesuffix(_LOCK))
    try:
        folder.mkdir(0o700 if private else 0o777)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.close()
        with suppress(OSError):
            Path(lock.name).unlink()


def remove_abandoned(folder: str | os.PathLike[str]) -> None:
    """Work that is still under way stays, and so does what this user may not delete."""
    with suppress(OSError):
        for found in filter(None, map(_NAME.fullmatch, os.listdir(folder))):  # noqa: PTH208
            with suppress(OSError):
                if not _is_held(Path(folder, found[1] + _LOCK)):
                    entry = Path(folder, found[0])
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def remove_scratch(folder: str) -> None:
    """For the children of a killed process, which may hold its lock for a moment yet."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        Path(folder + _LOCK).unlink()


def remove_unfinished(folder: Path) -> None:
    """The work that a stopped job kept in `folder` to resume from, once another result has taken the place."""
    work = folder / UNFINISHED
    with suppress(OSError):
        if (work / JOB_RECIPE).is_file() and not _is_held(work / JOB_LOCK):
            shutil.rmtree(work)


def _new_lock(parent: Path) -> BinaryIO:
    """The lock comes first and goes last, so that work without one is abandoned too."""
    while True:
        lock = (parent / f".partial-{os.urandom(6).hex()}{_LOCK}").open("xb")
        if sys.platform != "win32":
            with suppress(OSError):  # Where there are no locks, `_is_held` fails too, and nothing is removed.
                fcntl.flock(lock, fcntl.LOCK_EX)
        if Path(lock.name).exists():  # Another process may have taken it for abandoned before it was locked.
            return lock
        lock.close()


def _is_held(lock: Path) -> bool:
    """A lock that is not held is deleted."""
    try:
        if sys.platform == "win32":
            lock.unlink()  # Windows deletes no open file.
        else:
            with os.fdopen(os.open(lock, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock.unlink()
    except FileNotFoundError:
        pass
    except OSError:
        return True
    return False
