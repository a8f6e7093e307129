"""Writing a file or a result folder completely or not at all."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gaussiandir.errors import InputError


def check_writable_file(path: str | os.PathLike[str], *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output file that cannot or must not be written."""
    path = Path(path)
    with _explaining_failures(path):
        _check_not_an_input(path, inputs)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Pass --overwrite to replace it, or choose another name.")
        _check_can_write_in(_followed(path).parent, path)


def check_writable_folder(
    path: str | os.PathLike[str], *, overwrite: bool, owned: Collection[str], inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before any work is done, a result folder that cannot or must not be written.

    `owned` are the names of the files that a result consists of. Any other file in the folder is the user's.
    """
    path, inputs = Path(path), list(inputs)
    with _explaining_failures(path):
        _check_can_write_in(_followed(path), path)
        present = sorted(name for name in owned if os.path.lexists(path / name))
        for name in present:
            _check_not_an_input(path / name, inputs)
            if (path / name).is_dir():
                raise InputError(f"{path / name} is a folder, but the result needs that name. Choose another folder.")
        if present and not overwrite:
            raise InputError(
                f"{path} already holds a result ({', '.join(present)}). "
                "Pass --overwrite to replace it, or choose another folder."
            )


@contextmanager
def whole_file(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which becomes `path` if the block finishes."""
    path = Path(path)
    check_writable_file(path, overwrite=overwrite)
    target = _followed(path)
    # Only the name's end, so that a name near the file system's limit still fits with its prefix.
    partial = target.with_name(f"{_hidden_name('partial')}-{path.name[-48:]}")
    with _explaining_failures(path, partial), _parents_made(target):
        try:
            yield partial
            check_writable_file(path, overwrite=overwrite)  # Another run may have finished meanwhile.
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: str | os.PathLike[str], *, overwrite: bool, owned: Collection[str]) -> Iterator[Path]:
    """Yield an empty staging folder, whose files replace the `owned` ones in `path` if the block finishes."""
    path = Path(path)
    check_writable_folder(path, overwrite=overwrite, owned=owned)
    target = _followed(path)
    # An existing folder may be a mount point, or the only writable place, so staging goes inside it.
    staging = (target if target.is_dir() else target.parent) / _hidden_name("partial")
    with _explaining_failures(path, staging), _parents_made(staging):
        try:
            staging.mkdir()
            yield staging
            check_writable_folder(path, overwrite=overwrite, owned=owned)  # Another run may have finished meanwhile.
            if target.is_dir():
                _swap_files(staging, target, owned)
            else:
                staging.rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _swap_files(staging: Path, folder: Path, owned: Collection[str]) -> None:
    new_names = sorted(entry.name for entry in staging.iterdir())
    for name in new_names:
        if name not in owned and os.path.lexists(folder / name):
            raise InputError(f"{folder / name} is in the way of the result. Move it, or choose another folder.")
    previous = folder / _hidden_name("previous")
    # Every old file leaves before a new one arrives, so that even a killed process cannot mix two results.
    moves = [(folder / name, previous / name) for name in owned if os.path.lexists(folder / name)]
    moves += [(staging / name, folder / name) for name in new_names]
    try:
        previous.mkdir()
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if os.path.lexists(destination) and not os.path.lexists(source):
                destination.rename(source)
        with suppress(OSError):
            previous.rmdir()
        raise
    shutil.rmtree(previous, ignore_errors=True)


def _check_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input, and would be lost. Choose another place for the output.")


def _check_can_write_in(folder: Path, output: Path) -> None:
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise InputError(f"Cannot write {output}: {existing} is not a folder. Choose another place.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {output}: no permission to write in {existing}. Choose another place.")


def _followed(path: Path) -> Path:
    """Where `path` leads, so that a symbolic link is written through and not replaced."""
    return Path(os.path.realpath(path))


def _hidden_name(purpose: str) -> str:
    return f".{purpose}-{os.urandom(6).hex()}"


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
def _explaining_failures(path: Path, temporary: Path | None = None) -> Iterator[None]:
    """Report failures as InputError, under the name that the user gave and not the temporary one."""
    try:
        yield
    except OSError as error:
        raise write_failure(path, error) from error
    except InputError as error:
        if temporary is not None:
            error.args = (str(error).replace(str(temporary), str(path)),)
        raise


def write_failure(path: Path, error: OSError) -> InputError:
    cause = error.strerror or error
    return InputError(f"Cannot write {path}: {cause}. Check the free space and permissions, or choose another place.")
