"""The run of voxels that follows an image's header, plain or deflated."""

import math
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import SimpleITK as sitk

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_START = GZIP_MAGIC + b"\x08\0\0\0\0\0\x04\xff"  # No name and no time, so that equal images give equal files.
_ZLIB_START = b"\x78\x01"
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_BEST_DEFLATE_RATIO = 1032
_BLOCK_BYTES = 2**19


@dataclass(frozen=True)
class VoxelStream:
    """Where a file keeps its voxels. The stream begins at byte `start`, and its first `skip` bytes are not voxels."""

    path: Path
    grid: Grid
    dtype: np.dtype
    components: int
    deflated: bool
    start: int = 0
    skip: int = 0

    def __post_init__(self) -> None:
        check_capacity(self.path, self.start, self.skip + self.byte_count, deflated=self.deflated)

    @property
    def byte_count(self) -> int:
        return math.prod(self.grid.shape) * self.components * self.dtype.itemsize

    def read(self) -> np.ndarray:
        """The values in the file's order, flat and in this machine's byte order."""
        buffer = np.empty(self.byte_count, np.uint8)
        with self.path.open("rb") as file:
            if self.deflated:
                file.seek(self.start)
                filled = _fill(buffer, inflated_blocks(file), self.skip)
            else:
                file.seek(self.start + self.skip)
                filled = file.readinto(buffer.data)
        if filled < buffer.size:
            raise _too_short(buffer.size, f"holds only {filled:,}")
        values = buffer.view(self.dtype)
        return values if self.dtype.isnative else values.byteswap(inplace=True).view(self.dtype.newbyteorder())

    def shaped(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.grid.shape if self.components == 1 else (*self.grid.shape, self.components))


def check_capacity(path: Path, start: int, needed: int, *, deflated: bool) -> None:
    """Refuse a header that claims more bytes than `path` could hold from `start` on, before they are allocated."""
    stored = max(path.stat().st_size - start, 0)
    if needed > stored * (_BEST_DEFLATE_RATIO if deflated else 1):
        raise _too_short(needed, f"holds only {stored:,}{' compressed' if deflated else ''}")


def detached_file(header: Path, name: str) -> Path:
    """The data file that a detached header names."""
    path = header.parent / name
    if not path.is_file() and (name.startswith("LIST") or "%" in name):
        raise UnusableImage("spreads its voxels over several files. Save it as one .nii.gz, .nrrd or .mha file.")
    if not path.is_file():
        raise UnusableImage(f"is a header whose data file, {path}, is missing. Keep the two together.")
    return path


def inflated_blocks(file: BinaryIO) -> Iterator[bytes]:
    """Inflate gzip or zlib data piece by piece. Running it to the end verifies the checksum."""
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    pending = b""
    while True:
        pending = pending or file.read(_BLOCK_BYTES // 2)
        try:
            block = inflater.decompress(pending, _BLOCK_BYTES * 2)
        except zlib.error as error:
            raise UnusableImage(f"is damaged: its compressed data are corrupt. {FETCH_AGAIN}") from error
        if not (block or pending or inflater.eof):
            raise UnusableImage(f"is cut off: its compressed data end early. {FETCH_AGAIN}")
        yield block
        pending = inflater.unconsumed_tail
        if inflater.eof:
            # Block compressors such as bgzip write many gzip members in a row.
            pending = inflater.unused_data + file.read(len(GZIP_MAGIC))
            if not pending.startswith(GZIP_MAGIC):
                return
            inflater = zlib.decompressobj(_GZIP_OR_ZLIB)


def write_gzip(file: BinaryIO, values: np.ndarray, prefix: bytes = b"") -> None:
    """Write `prefix` and then the contiguous `values` as one gzip member."""
    file.write(_GZIP_START)
    file.writelines(_deflated_blocks(values, prefix))
    checksum, length = zlib.crc32(values.data, zlib.crc32(prefix)), len(prefix) + values.nbytes
    file.write(checksum.to_bytes(4, "little") + (length % 2**32).to_bytes(4, "little"))


def zlib_blocks(values: np.ndarray) -> list[bytes]:
    """The contiguous `values` as the pieces of one zlib stream."""
    return [_ZLIB_START, *_deflated_blocks(values), zlib.adler32(values.data).to_bytes(4, "big")]


def _deflated_blocks(values: np.ndarray, prefix: bytes = b"") -> Iterator[bytes]:
    """One deflate stream. Its blocks are independent, so threads share them and their number changes no byte."""
    data = values.reshape(-1).view(np.uint8).data
    blocks = [memoryview(prefix), *(data[at : at + _BLOCK_BYTES] for at in range(0, len(data), _BLOCK_BYTES))]
    with ThreadPoolExecutor(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()) as pool:
        yield from pool.map(_deflate, blocks)
    yield zlib.compressobj(wbits=-zlib.MAX_WBITS).flush()


def _deflate(block: memoryview) -> bytes:
    deflater = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=-zlib.MAX_WBITS, memLevel=9)
    return deflater.compress(block) + deflater.flush(zlib.Z_SYNC_FLUSH)


def _fill(buffer: np.ndarray, blocks: Iterator[bytes], skip: int) -> int:
    filled = 0
    for block in blocks:
        wanted = memoryview(block)[skip : skip + buffer.size - filled]
        buffer.data[filled : filled + len(wanted)] = wanted
        filled += len(wanted)
        skip = max(skip - len(block), 0)
    return filled


def _too_short(needed: int, found: str) -> UnusableImage:
    return UnusableImage(f"is cut off: its header calls for {needed:,} bytes, but it {found}. {FETCH_AGAIN}")
