"""Keeping what replaces a file as private as that file was."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_ACCESS_LIST = "system.posix_acl_access"


def inherit_access(replaced: Iterable[Path], successors: Iterable[Path]) -> None:
    """Give each successor the permissions of its namesake, or else of the most private of the replaced."""
    by_name = {path.name: path for path in replaced if path.exists()}
    if not by_name:
        return
    most_private = min(by_name.values(), key=lambda path: path.stat().st_mode & 0o044)
    for successor in successors:
        earlier = by_name.get(successor.name, most_private)
        if successor.is_dir():
            inherit_access(earlier.iterdir() if earlier.is_dir() else [earlier], successor.iterdir())
        copy_access(earlier, successor)


def copy_access(earlier: Path, successor: Path) -> None:
    status, own = earlier.stat(), successor.stat()
    mode = status.st_mode & 0o666
    if stat.S_ISDIR(own.st_mode):
        mode = stat.S_IMODE(status.st_mode) if stat.S_ISDIR(status.st_mode) else mode | (mode & 0o444) >> 2
        mode |= stat.S_IRWXU  # It has yet to be moved.
    if sys.platform != "win32" and own.st_gid != status.st_gid:
        try:
            os.chown(successor, -1, status.st_gid)
        except OSError:  # Our own group has other members.
            mode &= ~stat.S_IRWXG
    if sys.platform == "linux":
        with suppress(OSError):  # The folder may have given it a list.
            os.removexattr(successor, _ACCESS_LIST)
        with suppress(OSError):
            os.setxattr(successor, _ACCESS_LIST, os.getxattr(earlier, _ACCESS_LIST))
    with suppress(PermissionError):  # Some network drives have no modes.
        successor.chmod(mode)
