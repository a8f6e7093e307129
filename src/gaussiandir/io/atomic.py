"""Writing a file or a result folder completely or not at all, and as privately as what it replaces.

Syncing puts files on the disk itself before anything vouches for them, so that a power cut cannot take them back.
"""

import errno
import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from gaussiandir.errors import InputError
from gaussiandir.io.images.stacks import is_zarr, split_channel
from gaussiandir.io.result_members import (
    FOLDER_MEMBERS,
    RECORDS,
    REPORT,
    changed_file,
    foreign_entry,
    is_our_ome_zarr,
    listed_members,
    our_members,
)
from gaussiandir.io.scratch import remove_abandoned, remove_unfinished, scratch_folder

_ACCESS_LIST = "system.posix_acl_access"
_AT_ONCE = 16  # A file system commits the requests that wait together as one.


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


def check_writable_file(path: str | os.PathLike[str], *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output file that cannot or must not be written."""
    path = Path(path)
    with writing(path):
        _check_not_an_input(path, inputs)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Use `overwrite=True` to replace it, or choose another name.")
        _check_can_write_in(_followed(path).parent, path)


def check_writable_folder(
    path: str | os.PathLike[str], *, overwrite: bool, owned: Collection[str], inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before any work is done, a result folder that cannot or must not be written.

    `owned` are the names of the files that a result may consist of, its record among them. They replace an earlier
    result as far as that is still as it was written. Any other file in the folder is the user's.
    """
    path, inputs = Path(path), list(inputs)
    with writing(path):
        _check_can_write_in(_followed(path), path)
        ours = our_members(path, owned)
        present = sorted(name for name in _replaced(path, owned) if os.path.lexists(path / name))
        for name in present:
            _check_not_an_input(path / name, inputs)
        for member in (path / name for name in present):
            if member.is_dir() and member.name not in FOLDER_MEMBERS:
                raise InputError(f"{member} is a folder, but the result needs that name. Choose another folder.")
            if member.name not in ours:
                raise _in_the_way(member)
            if member.is_dir():
                _check_nothing_foreign(member)
        if changed := changed_file(path, owned, present):
            raise InputError(
                f"{changed} has changed since GaussianDIR wrote it, and would be lost. Move or delete it, or choose "
                "another folder."
            )
        if present and not overwrite:
            raise InputError(
                f"{path} already holds a result ({', '.join(present)}). "
                "Use `overwrite=True` to replace it, or choose another folder."
            )


def check_writable_ome_zarr(path: str | os.PathLike[str], *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """As `check_writable_file`. Of existing folders, only an empty one or an image of our own may be replaced."""
    path = Path(path)
    with writing(path):
        _check_not_an_input(path, inputs)
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            if not is_our_ome_zarr(path):
                raise InputError(f"{path} exists, and GaussianDIR did not write it. Delete it, or choose another name.")
            if not overwrite:
                raise InputError(f"{path} already exists. Use `overwrite=True` to replace it, or choose another name.")
            _check_nothing_foreign(path)
        _check_can_write_in(_followed(path).parent, path)


@contextmanager
def whole_ome_zarr(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a path in a temporary folder, which has room for other work. It becomes `path` if the block finishes."""
    path = Path(path)
    check_writable_ome_zarr(path, overwrite=overwrite)
    target = _followed(path)
    with writing(path), _parents_made(target), scratch_folder(target.parent) as staging:
        with writing(path, staging / target.name):
            yield staging / target.name
        check_writable_ome_zarr(path, overwrite=overwrite)  # Another run may have finished meanwhile.
        _swap(target.parent, [target.name], staging, [target.name])


@contextmanager
def whole_file(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which becomes `path` if the block finishes."""
    path = Path(path)
    check_writable_file(path, overwrite=overwrite)
    target = _followed(path)
    with writing(path), _parents_made(target), scratch_folder(target.parent) as staging:
        partial = staging / path.name
        with writing(path, partial):
            yield partial
        check_writable_file(path, overwrite=overwrite)  # Another run may have finished meanwhile.
        if target.exists():
            copy_access(target, partial)
        partial.replace(target)


@contextmanager
def whole_folder(path: str | os.PathLike[str], *, overwrite: bool, owned: Collection[str]) -> Iterator[Path]:
    """Yield an empty staging folder, whose files replace the `owned` ones in `path` if the block finishes."""
    path = Path(path)
    check_writable_folder(path, overwrite=overwrite, owned=owned)
    target = _followed(path)
    remove_abandoned(target.parent)
    # An existing folder may be a mount point, or the only writable place, so staging goes inside it.
    parent = target if (is_there := target.is_dir()) else target.parent
    with writing(path), _parents_made(target), scratch_folder(parent, private=is_there) as staging:
        with writing(path, staging):
            yield staging
        check_writable_folder(path, overwrite=overwrite, owned=owned)  # Another run may have finished meanwhile.
        if target.is_dir():
            _swap_members(staging, target, owned)
        else:
            staging.rename(target)


def move_result(
    staging: Path, path: str | os.PathLike[str], *, overwrite: bool, owned: Collection[str], inputs: Iterable[Path] = ()
) -> None:
    """End as `whole_folder` does, with a staging folder of the caller's on the same disk, which a failure keeps."""
    check_writable_folder(path, overwrite=overwrite, owned=owned, inputs=inputs)
    with writing(path):
        Path(path).mkdir(parents=True, exist_ok=True)
        _swap_members(staging, _followed(Path(path)), owned)


def _replaced(folder: Path, owned: Collection[str]) -> set[str]:
    return {*owned, *(listed_members(folder) if REPORT in owned else ())}


def _swap_members(staging: Path, folder: Path, owned: Collection[str]) -> None:
    # The record leaves last, as it lists what must leave, and arrives last, as it makes the folder a result.
    old_names, new_names = (
        sorted(names, key=lambda name: (name in RECORDS, name))
        for names in (_replaced(folder, owned), [entry.name for entry in staging.iterdir()])
    )
    for name in new_names:
        if name not in old_names and os.path.lexists(folder / name):
            raise _in_the_way(folder / name)
    _swap(folder, old_names, staging, new_names)
    if REPORT in owned:
        remove_unfinished(folder)


def _swap(folder: Path, old_names: Iterable[str], staging: Path, new_names: Collection[str]) -> None:
    old = [folder / name for name in old_names if os.path.lexists(folder / name)]
    inherit_access(old, [staging / name for name in new_names])
    with scratch_folder(folder) as previous:
        # Every old file leaves before a new one arrives, so that even a killed process cannot mix two results.
        moves = [(path, previous / path.name) for path in old] + [(staging / name, folder / name) for name in new_names]
        try:
            for source, destination in moves:
                source.rename(destination)
        except BaseException:
            for source, destination in reversed(moves):
                if os.path.lexists(destination) and not os.path.lexists(source):
                    destination.rename(source)
            raise


def _check_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    place = _followed(path)
    for source in (_followed(split_channel(given)[0]) for given in inputs):
        if not source.exists():
            continue
        if path.exists() and any(path.samefile(holder) for holder in (source, *source.parents)):
            how = "is also" if path.samefile(source) else "holds"
            raise InputError(f"{path} {how} an input, and would be lost. Choose another place for the output.")
        if source in place.parents and is_zarr(source):
            raise InputError(f"{path} lies inside the input {source}. Choose another place for the output.")


def _check_nothing_foreign(member: Path) -> None:
    if not member.is_symlink() and (foreign := foreign_entry(member)):
        raise InputError(f"{foreign} would be lost with its folder. Move it, or choose another place for the output.")


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is in the way of the result, and GaussianDIR has no record of writing it. Move it, or choose another "
        "folder."
    )


def _check_can_write_in(folder: Path, output: Path) -> None:
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise InputError(f"Cannot write {output}: {existing} is not a folder. Choose another place.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {output}: no permission to write in {existing}. Choose another place.")


def _followed(path: Path) -> Path:
    """Where `path` leads, so that a symbolic link is written through and not replaced."""
    return Path(os.path.realpath(path))


@contextmanager
def _parents_made(path: Path) -> Iterator[None]:
    """Make the folders above `path`, and take the new ones away again if the block fails."""
    missing = [parent for parent in path.parents if not parent.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()
        raise


@contextmanager
def writing(path: str | os.PathLike[str], temporary: Path | None = None) -> Iterator[None]:
    """Report failures as InputError, under the name that the user gave and not the temporary one."""
    try:
        yield
    except OSError as error:
        raise write_failure(path, error) from error
    except InputError as error:
        if temporary is not None:
            error.args = (str(error).replace(str(temporary), str(path)),)
        raise


def write_failure(path: str | os.PathLike[str], error: OSError) -> InputError:
    cause = error.strerror or error
    return InputError(f"Cannot write {path}: {cause}. Check the free space and permissions, or choose another place.")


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
