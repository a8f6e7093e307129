import numpy as np
import pytest

from gaussiandir.errors import InputError
from gaussiandir.io.images.image_files import read_image

HEADER = """NRRD0004
type: short
dimension: 3
space: right-anterior-superior
sizes: 4 3 2
space directions: (1,0,0) (0,2,0) (0,0,3)
endian: little
encoding: raw
space origin: (10,20,30)

"""


def nrrd_file(folder, old="", new="", data=None):
    (folder / "image.nrrd").write_bytes(HEADER.replace(old, new).encode() + (data or bytes(48)))
    return folder / "image.nrrd"


def test_ras_space_and_text_voxels(tmp_path):
    volume = read_image(nrrd_file(tmp_path, "raw", "ascii", " ".join(map(str, range(24))).encode()), "image")
    np.testing.assert_array_equal(volume.array.ravel(), np.arange(24))
    assert volume.grid.index_to_world([1, 1, 1]).tolist() == [-11, -22, 33]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4 3 2", "100000 100000 100000", "more than the limit"),
        ("4 3 2", "1000 1000 1000", "calls for 2,000,000,000 bytes"),
        ("(0,2,0)", "(0,0,0)", "spacing|singular"),
        ("(0,2,0)", "(nan,nan,nan)", "spacing of NaN"),
        ("(0,2,0)", "(2,0,0)", "singular"),
        ("short", "shorter", "damaged.*shorter"),
        ("encoding: raw", "encoding: raw\ndata file: gone.raw", r"gone\.raw, is missing"),
    ],
)
def test_impossible_headers(tmp_path, capfd, old, new, message):
    with pytest.raises(InputError, match=message):
        read_image(nrrd_file(tmp_path, old, new), "image")
    assert capfd.readouterr().err == ""
