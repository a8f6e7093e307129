"""Knowing whether a pair's files have changed. Their contents decide, and are read only if their dates have moved."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from gaussiandir.io.image_errors import explaining_failures
from gaussiandir.io.manifest import split_part
from gaussiandir.io.text_headers import header_fields

Identity = dict[str, str]
LITTER = ".DS_Store", "Thumbs.db", "desktop.ini"


def identity(sources: Mapping[str, Path], out: Path) -> Identity:
    # Dates first: a file that changes in between is then looked at again.
    return {"dates": _digest(sources, out, _dates), "contents": _digest(sources, out, checksum)}


def unchanged(known: Identity | None, sources: Mapping[str, Path], out: Path) -> Identity | None:
    """The sources' identity now, if their contents are still the known ones."""
    if known is None or known["dates"] == _digest(sources, out, _dates):
        return known
    now = identity(sources, out)
    return now if now["contents"] == known["contents"] else None


def checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def files_of(path: Path, out: Path) -> Iterator[tuple[str, Path]]:
    """Every file that reading `path` may depend on, under a name that survives a move. `out` is never one."""
    if path.is_file():
        yield "", path
        if (suffix := path.suffix.lower()) in (".nrrd", ".nhdr", ".mha", ".mhd"):
            fields, _ = header_fields(path, is_nrrd=suffix.startswith(".n"))
            if (voxels := path.parent / fields.get("datafile", fields.get("elementdatafile", ""))).is_file():
                yield "voxels", voxels
    seen = {out.resolve(), path.resolve()}
    for folder, inner, names in os.walk(path, followlinks=True):
        places = {Path(folder, name).resolve(): name for name in sorted(inner)}
        inner[:] = [name for place, name in places.items() if place not in seen]
        seen.update(places)
        for name in sorted(names):
            if name not in LITTER and (file := Path(folder, name)).is_file():
                yield file.relative_to(path).as_posix(), file


def _dates(file: Path) -> str:
    # Copying can keep the time of modification, but not the time of change.
    status = file.stat()
    return f"{file} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _digest(sources: Mapping[str, Path], out: Path, describe: Callable[[Path], str]) -> str:
    digest = hashlib.sha256()
    for column, source in sorted(sources.items()):
        path, part = split_part(source)
        digest.update(ascii((column, part)).encode())
        with explaining_failures(source, f"{column} image" if column in ("fixed", "moving") else f"{column} file"):
            for name, file in files_of(path, out):
                digest.update(ascii((name, describe(file))).encode())
    return digest.hexdigest()
