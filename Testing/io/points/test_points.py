import csv

import numpy as np
import pytest
from image_support import flat_grid, noise_volume
from support import oblique_grid, real_data

from gaussiandir.errors import InputError
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.points.point_files import PointList, is_point_file, read_points, write_points

SUFFIXES = [".csv", ".txt", ".tsv", ".mrk.json", ".fcsv", ".CSV"]
AWKWARD_NAMES = (
    "Apex, left",
    'the "carina"',
    "",
    "Größe 肺",
    "=1+1",
    "#3",
    "007",
    "a;b 1 2",
    "'=x",
    "-L1",
    "RAS",
    "Mean",
)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("names", [AWKWARD_NAMES, ("",) * 4, ("1 2 3 4",), ("",)])
@pytest.mark.parametrize("grid", [oblique_grid(), flat_grid()], ids=["3D", "2D"])
def test_round_trip_is_exact(tmp_path, suffix, names, grid):
    coordinates = np.random.default_rng(0).normal(0, 100, (len(names), grid.dimension))
    write_points(PointList(coordinates, names), tmp_path / f"points{suffix}")
    found = read_points(tmp_path / f"points{suffix}", grid=grid)
    np.testing.assert_array_equal(found.coordinates, coordinates, strict=True)
    assert found.names == names


def test_names_cannot_become_formulas(tmp_path):
    write_points(PointList(np.full((5, 3), -1.5), ("=A1", "+1", "@x", "\t-2", "a\n=b")), tmp_path / "points.csv")
    rows = list(csv.DictReader((tmp_path / "points.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["'=A1", "'+1", "'@x", "'-2", "a =b"]
    assert rows[0]["x"] == "-1.5"


def test_unnamed_text_file_is_bare_columns(tmp_path):
    write_points(PointList(np.eye(3), ("",) * 3), tmp_path / "points.txt")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "points.txt"), np.eye(3))


@pytest.mark.parametrize("header", ["", "i j k\n", "column row slice\n"])
def test_dirlab_indices_count_columns_rows_and_slices_from_one(tmp_path, header):
    (tmp_path / "points.txt").write_text(f"{header}1\t1\t1\t\r\n31\t5.5\t20\t\r\n")
    image = image_of(noise_volume())
    expected = [image.TransformContinuousIndexToPhysicalPoint(index) for index in ([0.0, 0, 0], [30, 4.5, 19])]
    found = read_points(tmp_path / "points.txt", grid=oblique_grid(), voxel_indices=True)
    np.testing.assert_allclose(found.coordinates, expected)


def test_indices_on_a_2d_image(tmp_path):
    (tmp_path / "points.txt").write_text("12 2\n")
    found = read_points(tmp_path / "points.txt", grid=flat_grid(), voxel_indices=True)
    expected = image_of(noise_volume(flat_grid())).TransformIndexToPhysicalPoint([11, 1])
    np.testing.assert_allclose(found.coordinates, [expected])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1 1\n0 1 1\n", r"line 2: voxel \(0, 1, 1\) is outside the 31×26×20 image.*counted from 1"),
        ("1 1 21\n", "outside"),
        ("1 1\n", "image is 3D"),
        ("x (mm),y (mm),z (mm)\n1,1,1\n", "Leave out `voxel_indices`"),
        ("point\n1\n1 1 1\n", "Leave out `voxel_indices`"),
    ],
)
def test_things_that_are_not_indices_of_this_image(tmp_path, text, message):
    (tmp_path / "points.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / "points.txt", grid=oblique_grid(), voxel_indices=True)


def test_files_that_cannot_be_read_or_written(tmp_path):
    (tmp_path / "wide.csv").write_text("1,2,3", encoding="utf-16")
    for name, message in [("wide.csv", "Save it as 'CSV UTF-8'"), ("gone.csv", "does not exist"), (".", "Check the")]:
        with pytest.raises(InputError, match=message):
            read_points(tmp_path / name)
    for name, value, message in [
        ("a.xlsx", 0, "no point format"),
        ("no/a.csv", 0, "No such"),
        ("a.csv", np.nan, "finite"),
    ]:
        with pytest.raises(InputError, match=message):
            write_points(PointList(np.full((1, 3), value), ("",)), tmp_path / name)


def test_point_files_are_told_from_images():
    assert all(is_point_file(f"a{suffix}") for suffix in SUFFIXES)
    assert not any(is_point_file(name) for name in ("a.nii.gz", "a.mhd", "csv", "a.csv/series"))


def test_real_landmarks():
    path = real_data("lung/dirlab04_T00.csv")
    np.testing.assert_array_equal(read_points(path).coordinates, np.loadtxt(path, delimiter=",", skiprows=1))
