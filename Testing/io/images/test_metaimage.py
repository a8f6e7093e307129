import numpy as np
import pytest
from image_support import assert_same_volume, read_with_itk

from gaussiandir.errors import InputError
from gaussiandir.io.images.image_files import read_grid, read_image

VOXELS = np.arange(24, dtype="<i2").tobytes()


def header_file(folder, data=VOXELS, ElementDataFile="image data.raw", **changes):
    fields = {"ObjectType": "Image", "NDims": 3, "DimSize": "4 3 2", "ElementType": "MET_SHORT", **changes}
    lines = [f"{name} = {value}\r\n" for name, value in {**fields, "ElementDataFile": ElementDataFile}.items()]
    (folder / "image.mhd").write_bytes("".join(lines).encode())
    (folder / "image data.raw").write_bytes(data)
    return folder / "image.mhd"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"ElementByteOrderMSB": True},
        {"BinaryDataByteOrderMSB": True},
        {"ElementSize": "2 3 4", "Position": "5 6 7", "Orientation": "0 1 0 0 0 1 1 0 0"},
        {"ElementSize": "2 3 4", "ElementSpacing": "1 2 -3", "Origin": "5 6 7"},
        {"HeaderSize": 5, "data": b"12345" + VOXELS},
        {"HeaderSize": -1, "data": b"1234567" + VOXELS},
        {"BinaryData": False, "data": b"7 " * 24},
        {"ElementType": "MET_LONG", "DimSize": "2 3 2"},
    ],
)
def test_hand_written_headers_mean_what_they_do_to_itk(tmp_path, changes):
    path = header_file(tmp_path, **changes)
    assert_same_volume(read_image(path, "image"), read_with_itk(path))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"DimSize": "100000 100000 100000"}, "more than the limit"),
        ({"DimSize": "1000 1000 1000"}, "holds at most 48"),
        ({"DimSize": "4 3"}, "header that is cut off or damaged"),
        ({"ElementSpacing": "1 0 1"}, "spacing of 1 × 0 × 1"),
        ({"ElementSpacing": "1 nan 1"}, "spacing of 1 × nan × 1"),
        ({"ElementSpacing": "0,5 0,5 1"}, "spacing of 0,5 × 0,5 × 1"),
        ({"TransformMatrix": "1 0 0 1 0 0 0 0 1"}, "singular"),
        ({"ElementDataFile": "gone.raw"}, r"gone\.raw, is missing"),
        ({"ElementDataFile": "slice%03d.raw 1 2 1"}, "several files"),
    ],
)
def test_impossible_headers(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_grid(header_file(tmp_path, **changes), "image")
