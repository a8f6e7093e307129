"""The top-level tags of a DICOM file.

ITK's DICOM library fills a cut-off slice with zeros, or ends the process. Walking the elements first shows that a
file is whole before the library sees it.
"""

import struct
import zlib
from pathlib import Path

from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage

_TEXT_TAGS = {
    0x0002_0002: "sop_class",
    0x0002_0010: "transfer_syntax",
    0x0008_0016: "sop_class",
    0x0008_0060: "modality",
    0x0008_103E: "description",
    0x0018_0050: "thickness",
    0x0020_000E: "series",
    0x0020_0032: "position",
    0x0020_0037: "orientation",
    0x0028_0008: "frames",
    0x0028_0030: "pixel_spacing",
}
_COUNT_TAGS = {0x0028_0002: "samples", 0x0028_0010: "rows", 0x0028_0011: "columns", 0x0028_0100: "bits"}
_PIXEL_DATA = 0x7FE0_0010
_DELIMITERS = (0xFFFE_E00D, 0xFFFE_E0DD)
_UNDEFINED_LENGTH = 0xFFFF_FFFF
_LONG_TYPES = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_IMPLICIT, _DEFLATED, _BIG_ENDIAN = "1.2.840.10008.1.2", "1.2.840.10008.1.2.1.99", "1.2.840.10008.1.2.2"
_PREAMBLE_BYTES = 132


def is_dicom(path: Path) -> bool:
    return _first_element(path) is not None


def read_tags(path: Path) -> dict[str, str]:
    """The tags that place a slice, by name. `pixel_bytes` is there if it has pixels, and empty if compressed ones."""
    try:
        return _walk(path.read_bytes(), _first_element(path) or 0)
    except (struct.error, zlib.error, EOFError) as error:
        raise damaged_file(path) from error


def damaged_file(path: Path) -> UnusableImage:
    return UnusableImage(f"has a file that is cut off or damaged, {path.name}. {FETCH_AGAIN}")


def _first_element(path: Path) -> int | None:
    with path.open("rb") as file:
        start = file.read(_PREAMBLE_BYTES)
    if start[128:] == b"DICM":
        return _PREAMBLE_BYTES
    # Old files have no preamble, and begin with an early element of group 2 or 8.
    return 0 if start[:2] in (b"\x02\0", b"\x08\0") and start[3:4] == b"\0" else None


def _walk(data: bytes, position: int) -> dict[str, str]:
    tags: dict[str, str] = {}
    order, implicit, in_file_header, depth = "<", False, True, 0
    while position < len(data) and (depth or "pixel_bytes" not in tags):
        if in_file_header and data[position : position + 2] != b"\x02\0":
            syntax, in_file_header = tags.get("transfer_syntax"), False
            order, implicit = ">" if syntax == _BIG_ENDIAN else "<", syntax == _IMPLICIT
            if syntax == _DEFLATED:
                data, position = zlib.decompress(data[position:], -zlib.MAX_WBITS), 0
        tag, length, position = _element(data, position, order, implicit)
        if tag == _PIXEL_DATA and not depth:
            tags["pixel_bytes"] = "" if length == _UNDEFINED_LENGTH else str(length)
        if length == _UNDEFINED_LENGTH:
            depth += 1
            continue
        if tag in _DELIMITERS:
            depth = max(depth - 1, 0)
        elif tag in _TEXT_TAGS and not depth:
            tags[_TEXT_TAGS[tag]] = data[position : position + length].decode("ascii", "replace").strip("\0 ")
        elif tag in _COUNT_TAGS and length and not depth:
            tags[_COUNT_TAGS[tag]] = str(struct.unpack_from(order + "H", data, position)[0])
        position += length
    if depth or position > len(data) or "sop_class" not in tags:
        raise EOFError
    return tags


def _element(data: bytes, position: int, order: str, implicit: bool) -> tuple[int, int, int]:
    """The tag at `position`, its value's length, and where the value begins."""
    group, number, kind, short_length = struct.unpack_from(order + "HH2sH", data, position)
    tag = group << 16 | number
    # Items never name their type, nor do the elements of some private sequences in files that otherwise do.
    if implicit or group == 0xFFFE or not (kind.isalpha() and kind.isupper()):
        return tag, struct.unpack_from(order + "I", data, position + 4)[0], position + 8
    if kind in _LONG_TYPES:
        return tag, struct.unpack_from(order + "I", data, position + 8)[0], position + 12
    return tag, short_length, position + 8
