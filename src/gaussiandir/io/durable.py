"""Having files on the disk itself before anything vouches for them, so that a power cut cannot take them back."""

import errno
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from gaussiandir.io.atomic import whole_file

_AT_ONCE = 16  # A file system commits the requests that wait together as one.


def sync(path: Path) -> None:
    """A file's content, or the names in a folder."""
    is_windows = sys.platform == "win32"
    if is_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network disks have no such request.
            raise
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    paths = (Path(inner, name) for inner, _, names in os.walk(folder) for name in (*names, ""))
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        while batch := list(islice(paths, 64 * _AT_ONCE)):
            list(threads.map(sync, batch))


def write_durably(path: Path, content: bytes, *, overwrite: bool) -> None:
    """After a power cut, `path` is as it was or whole; and once this returns, it is whole."""
    with whole_file(path, overwrite=overwrite) as partial:
        partial.write_bytes(content)
        sync(partial)
    sync(path.resolve().parent)
