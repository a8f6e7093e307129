"""Whether a file holds all the voxels that its header promises. ITK reads some cut-off or corrupt files silently."""

import zlib
from collections.abc import Generator
from pathlib import Path

from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage

GZIP_MAGIC = b"\x1f\x8b"
BLOCK_BYTES = 2**19
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32  # The gzip module cannot read MetaImage's zlib streams.
_BEST_DEFLATE_RATIO = 1032


def check_capacity(path: Path, start: int, needed: int, *, deflated: bool) -> None:
    """Refuse a header that claims more bytes than `path` could hold from `start` on, before they are allocated."""
    check_length(max(path.stat().st_size - start, 0) * (_BEST_DEFLATE_RATIO if deflated else 1), needed)


def check_length(held: int, needed: int) -> None:
    if held < needed:
        raise UnusableImage(
            f"is cut off: its header calls for {needed:,} bytes, but it holds at most {held:,}. {FETCH_AGAIN}"
        )


def stored_blocks(path: Path, start: int = 0, *, deflated: bool) -> Generator[bytes, None, None]:
    """The file's content from `start` on, inflated if need be. Running it to the end verifies the checksum."""
    with path.open("rb") as file:
        file.seek(start)
        if not deflated:
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")
            return
        inflater, pending = zlib.decompressobj(_GZIP_OR_ZLIB), b""
        while not inflater.eof:
            pending = pending or file.read(BLOCK_BYTES)
            try:
                block = inflater.decompress(pending, 2 * BLOCK_BYTES)
            except zlib.error as error:
                raise UnusableImage(f"is damaged: its compressed data are corrupt. {FETCH_AGAIN}") from error
            if not (block or pending or inflater.eof):
                raise UnusableImage(f"is cut off: its compressed data end early. {FETCH_AGAIN}")
            yield block
            pending = inflater.unconsumed_tail
            if inflater.eof and (pending := inflater.unused_data + file.read(2)).startswith(GZIP_MAGIC):
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)  # A gzip file may be many members in a row.
