"""A DICOM file's tags as ITK reads them, and the little that ITK does not tell about a file."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from gaussiandir.io import itk_images
from gaussiandir.io.image_checks import FETCH_AGAIN, UnusableImage

MANUFACTURER = "GaussianDIR"

_TAGS = {
    "character_set": "0008|0005",
    "image_type": "0008|0008",
    "class": "0008|0016",
    "instance": "0008|0018",
    "date": "0008|0020",
    "time": "0008|0030",
    "modality": "0008|0060",
    "manufacturer": "0008|0070",
    "description": "0008|103e",
    "patient_name": "0010|0010",
    "patient_id": "0010|0020",
    "birth_date": "0010|0030",
    "thickness": "0018|0050",
    "echo_time": "0018|0081",
    "trigger_time": "0018|1060",
    "b_value": "0018|9087",
    "study": "0020|000d",
    "series": "0020|000e",
    "series_number": "0020|0011",
    "acquisition": "0020|0012",
    "position": "0020|0032",
    "orientation": "0020|0037",
    "frame_of_reference": "0020|0052",
    "time_point": "0020|0100",
    "comment": "0020|4000",
    "cardiac_phase": "0020|9241",
    "respiratory_phase": "0020|9245",
    "frames": "0028|0008",
    "rows": "0028|0010",
    "columns": "0028|0011",
    "pixel_spacing": "0028|0030",
    "bits": "0028|0100",
    "is_signed": "0028|0103",
    "padding": "0028|0120",
    "padding_limit": "0028|0121",
    "intercept": "0028|1052",
    "slope": "0028|1053",
}
_SOP_CLASS = re.compile(rb"(?:\x02\0\x02\0|\x08\0\x16\0).{4}([\d.]+)", re.DOTALL)
_PIXEL_DATA = re.compile(rb"\xe0\x7f\x10\0(?:O[BW]\0\0)?(.{4})", re.DOTALL)
_COMPRESSED_LENGTH = 0xFFFF_FFFF


def is_dicom(path: Path) -> bool:
    start = _start(path)
    # Old files have no preamble, and begin with an early element of group 2 or 8.
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\0", b"\x08\0") and start[3:4] == b"\0")


def read_tags(path: Path) -> dict[str, str]:
    """The tags that place a slice, by name. There are none if the file is damaged or is not an image."""
    status = path.stat()
    return _read_tags(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=20_000)  # One command lists a folder several times, and ITK takes milliseconds a file.
def _read_tags(path: Path, _version: tuple[int, ...]) -> dict[str, str]:
    reader = itk_images.file_reader(path, "GDCMImageIO")
    try:
        with itk_images.calling_itk("is not an image"):
            reader.ReadImageInformation()
    except UnusableImage:
        return {}
    tags = {name: reader.GetMetaData(tag) for name, tag in _TAGS.items() if reader.HasMetaDataKey(tag)}
    if tags.get("character_set", "").strip() == "ISO_IR 100":  # ITK takes every text for UTF-8.
        tags = {name: text.encode(errors="surrogateescape").decode("latin-1") for name, text in tags.items()}
    return {name: printable(text) for name, text in tags.items()}


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text.strip("\0 "))


def patients_differ(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether a fact differs that both state, or only one is anonymous.

    Only ASCII counts, as systems encode other letters differently.
    """
    ours, theirs = (
        [re.sub("[^a-z0-9]", "", re.sub(r"[^ -~]", "", fact).lower()) for fact in facts] for facts in (first, second)
    )
    return any(ours) != any(theirs) or any(a and b and a != b for a, b in zip(ours, theirs, strict=True))


def sop_class(path: Path) -> str:
    """The kind of file, which tells a cut-off slice from a plan or structure set. ITK fails alike on all three."""
    return found[1].decode() if (found := _SOP_CLASS.search(_start(path))) else ""


def check_pixel_data(path: Path, needed: int) -> None:
    """Refuse pixel data of fewer than `needed` bytes, which ITK would pad."""
    data = path.read_bytes()
    elements = [(int.from_bytes(found[1], "little"), len(data) - found.end()) for found in _PIXEL_DATA.finditer(data)]
    if elements and not any(length == _COMPRESSED_LENGTH or needed <= length <= left for length, left in elements):
        raise damaged_file(path)


def damaged_file(path: Path) -> UnusableImage:
    return UnusableImage(f"has a file that is cut off or damaged, {path.name}. {FETCH_AGAIN}")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)
