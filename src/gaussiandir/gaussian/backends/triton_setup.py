"""Whether the installed Triton can be used, and where it keeps what it compiles."""

import atexit
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from gaussiandir.compiled.cache import is_trusted, user_folders

OLDEST_TRITON = "3.3.1"  # 3.2 never finishes compiling the step.
_VARIABLE, _OWN_FOLDER = "TRITON_CACHE_DIR", "gaussiandir-triton"


def outdated_triton() -> str | None:
    """Its version, if that is too old. Several distributions provide the module, so the module is asked."""
    with suppress(Exception):  # The self-check says why it does not load.
        version = str(import_module("triton").__version__)
        if _numbers(version) < _numbers(OLDEST_TRITON):
            return version
    return None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version.partition("+")[0])[:3]]


@contextmanager
def private_triton_cache() -> Iterator[None]:
    """Give Triton a cache that is this user's alone from now on, as it runs the libraries that it finds there.

    Triton cannot tell that a file is damaged, so the cache is emptied if the block fails.
    """
    folder = _private_folder()
    os.environ[_VARIABLE] = str(folder)
    try:
        yield
    except Exception:
        for entry in folder.glob("*"):
            shutil.rmtree(entry, ignore_errors=True)
        raise


def _private_folder() -> Path:
    home = os.environ.get("TRITON_HOME") or os.path.expanduser("~")  # noqa: PTH111, as Path's raises without a home.
    usual = Path(os.environ.get(_VARIABLE) or Path(home, ".triton", "cache"))
    own = usual if usual.name.startswith(_OWN_FOLDER) else usual / _OWN_FOLDER
    for folder in (own, *user_folders(_OWN_FOLDER)):
        with suppress(OSError):
            if not str(folder).startswith("~"):
                return _made_private(folder)
    fresh = tempfile.mkdtemp(prefix=f"{_OWN_FOLDER}-")
    atexit.register(shutil.rmtree, fresh, ignore_errors=True)
    return Path(fresh)


def _made_private(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder = folder.parent.resolve() / folder.name
    # In a sticky folder, such as /tmp, only the owner of an entry can swap it.
    above = [parent.stat() for parent in folder.parents]
    is_in_safe_place = all(is_trusted(each) or (each.st_uid == 0 and each.st_mode & stat.S_ISVTX) for each in above)
    if folder.is_symlink() or not (is_in_safe_place and is_trusted(folder.stat())):
        raise PermissionError(f"Another user can write in {folder}")
    folder.chmod(0o700)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:  # The disk may be full, or read-only.
        probe.write(bytes(4096))
    return folder
