import numpy as np
import pytest
from image_support import noise_volume
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.points.point_files import read_points

OUTPUT_LINE = (
    "Point\t0\t; InputIndex = [ 1 1 1 ]\t; InputPoint = [ 9.0 9.0 9.0 ]\t; OutputIndexFixed = [ 2 2 2 ]"
    "\t; OutputPoint = [ 1.500000 -2.000000 3.000000 ]\t; Deformation = [ -7.5 -11.0 -6.0 ]\n"
)


def read(folder, text, **options):
    (folder / "points.txt").write_text(text)
    return read_points(folder / "points.txt", **options).coordinates


@pytest.mark.parametrize("text", ["point\n1\n1.5 -2 3\n", "\nPoint 1\n\n1.5\t-2\t3", OUTPUT_LINE])
def test_points(tmp_path, text):
    assert read(tmp_path, text).tolist() == [[1.5, -2, 3]]


@pytest.mark.parametrize("voxel_indices", [False, True])
def test_indices_always_count_from_zero(tmp_path, voxel_indices):
    found = read(tmp_path, "index\n1\n30 0 7\n", grid=oblique_grid(), voxel_indices=voxel_indices)
    np.testing.assert_allclose(found, [image_of(noise_volume()).TransformIndexToPhysicalPoint([30, 0, 7])])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("index\n1\n1 2 3\n", "need their image"),
        ("point\n2\n1 2 3\n", "line 2: it announces 2 points, but has 1"),
        ("point\n2\n1 2 3\n4 5\n", "line 4: '4 5' has 2 values"),
        (OUTPUT_LINE + OUTPUT_LINE[:60], "line 2: it has no OutputPoint"),
    ],
)
def test_unusable_files(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
