import gzip
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from image_support import assert_same_volume, noise_volume, read_with_itk, sheared_grid
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.io.conversion import image_of
from gaussiandir.io.images import read_grid, read_image, write_image

# Byte offsets and types from the NIfTI-1 standard.
FIELDS = {
    "dim": (40, "h"),
    "intent": (68, "h"),
    "datatype": (70, "h"),
    "pixdim": (80, "f"),
    "offset": (108, "f"),
    "scale": (112, "f"),
    "units": (123, "B"),
    "codes": (252, "h"),
    "qoffset": (268, "f"),
    "srow": (280, "f"),
}


def edited(path, volume=None, **fields):
    """A file written by ITK, with some header fields changed."""
    plain = path.with_name("plain.nii")
    sitk.WriteImage(image_of(volume or noise_volume()), plain)
    data = bytearray(plain.read_bytes())
    for name, values in fields.items():
        offset, code = FIELDS[name]
        struct.pack_into(f"<{len(values)}{code}", data, offset, *values)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def sform_of(grid):
    return (np.diag([-1, -1, 1]) @ grid.matrix[:3, [2, 1, 0, 3]]).ravel()


@pytest.mark.parametrize("codes", [(0, 0), (1, 0), (0, 1), (0, 2), (1, 1), (2, 1), (1, 2), (2, 4)])
def test_chooses_between_differing_qform_and_sform_as_itk_does(tmp_path, codes):
    other = oblique_grid(degrees=(50, 10, -70), centre=(1, 2, 3))
    path = edited(tmp_path / "image.nii", codes=codes, srow=sform_of(other))
    assert_same_volume(read_image(path, "image"), read_with_itk(path))


@pytest.mark.parametrize(
    "fields",
    [
        {"scale": [2, -1024]},
        {"scale": [1, 5]},
        {"scale": [np.nan, np.nan]},
        {"scale": [0, 0]},
        {"units": [1]},
        {"units": [3]},
        {"units": [0]},
        {"dim": [4, 31, 26, 20, 1]},
        {"dim": [3, 31, 26, 20, 0, 0, 0, 0]},
        {"pixdim": [-1.2], "codes": [1, 0]},
        {"pixdim": [-1.2]},
        {"pixdim": [1, 1, 1]},
    ],
    ids=str,
)
def test_unusual_headers_mean_what_they_do_to_itk(tmp_path, fields):
    path = edited(tmp_path / "image.nii", **fields)
    found, expected = read_image(path, "image"), read_with_itk(path)
    np.testing.assert_array_equal(found.array, expected.array, strict=True)
    np.testing.assert_allclose(found.grid.matrix, expected.grid.matrix, rtol=1e-5, atol=1e-7)


def test_displacements_marked_as_ras_become_lps(tmp_path):
    path = edited(tmp_path / "field.nii", noise_volume(dtype="float32", components=[3]), intent=[1006])
    assert_same_volume(read_image(path, "field", vectors=True), read_with_itk(path))


def test_colour_voxels(tmp_path):
    path = edited(tmp_path / "image.nii", noise_volume(dtype="float32"), datatype=[128, 24])
    assert_same_volume(read_image(path, "image", vectors=True), read_with_itk(path))


def test_slightly_sheared_sform_that_itk_refuses_is_read(tmp_path):
    grid = sheared_grid(0.01)
    path = edited(tmp_path / "image.nii.gz", codes=[0, 2], srow=sform_of(grid))
    with pytest.raises(RuntimeError, match="orthonormal"):
        sitk.ReadImage(path)
    volume = read_image(path, "image")
    np.testing.assert_array_equal(volume.array, noise_volume().array)
    np.testing.assert_allclose(volume.grid.points(), grid.points(), atol=0.25)


def test_slightly_sheared_sform_beside_a_qform_is_placed_as_itk_does(tmp_path):
    path = edited(tmp_path / "image.nii", srow=sform_of(sheared_grid(0.01)))
    assert_same_volume(read_image(path, "image"), read_with_itk(path))


@pytest.mark.parametrize("codes", [(0, 2), (1, 1)])
def test_strongly_sheared_sform_is_refused(tmp_path, codes):
    with pytest.raises(InputError, match=r"sheared axes.* mm off.*NRRD"):
        read_grid(edited(tmp_path / "image.nii", codes=codes, srow=sform_of(sheared_grid(0.4))), "image")


@pytest.mark.filterwarnings("error")
def test_shear_is_dropped_in_writing_with_a_warning_if_it_matters(tmp_path, capfd):
    write_image(noise_volume(sheared_grid(0.005)), tmp_path / "image.nii")
    volume = noise_volume(sheared_grid(0.4))
    with pytest.warns(UserWarning, match="ignore shear"):
        write_image(volume, tmp_path / "image.nii")
    assert capfd.readouterr().err == ""
    assert_same_volume(read_image(tmp_path / "image.nii", "image"), read_with_itk(tmp_path / "image.nii"))
    np.testing.assert_array_equal(read_with_itk(tmp_path / "image.nii").array, volume.array)


def test_voxels_do_not_come_from_an_unpacked_namesake(tmp_path):
    write_image(noise_volume(), tmp_path / "image.nii.gz")
    write_image(noise_volume(dtype="float32"), tmp_path / "image.nii")
    assert_same_volume(read_image(tmp_path / "image.nii.gz", "image"), noise_volume())


def test_voxels_follow_an_extension(tmp_path):
    data = bytearray(edited(tmp_path / "image.nii", offset=[384]).read_bytes())
    data[348:352] = struct.pack("<3i24s", 1, 32, 6, b"a comment")
    (tmp_path / "image.nii").write_bytes(data)
    assert_same_volume(read_image(tmp_path / "image.nii", "image"), noise_volume())


@pytest.mark.parametrize("degrees", [(0, 0, 0), (180, 0, 0), (0, 180, 0), (0, 0, 180), (90, 0, 90), (130, -70, 160)])
def test_written_qform_alone_places_the_image(tmp_path, degrees):
    volume, path = noise_volume(oblique_grid(degrees=degrees)), tmp_path / "image.nii"
    write_image(volume, path)
    path.write_bytes(path.read_bytes()[:254] + b"\0\0" + path.read_bytes()[256:])
    assert read_with_itk(path).grid.matches(volume.grid)
    assert read_grid(path, "image").matches(volume.grid)


def test_big_endian_file(tmp_path):
    header = bytearray(352)
    struct.pack_into(">i", header, 0, 348)
    struct.pack_into(">4h", header, 40, 3, 4, 3, 2)
    struct.pack_into(">2h", header, 70, 4, 16)
    struct.pack_into(">9f", header, 76, 1, 0.5, 2, 3, 1, 1, 1, 1, 352)
    header[344:347] = b"n+1"
    (tmp_path / "image.nii").write_bytes(header + np.arange(24, dtype=">i2").tobytes())
    volume = read_image(tmp_path / "image.nii", "image")
    np.testing.assert_array_equal(volume.array, np.arange(24, dtype="int16").reshape(2, 3, 4), strict=True)
    assert volume.grid.spacing.tolist() == [3, 2, 0.5]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["image.nii", "image.nii.gz"])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dim": [3, 30000, 30000, 30000]}, "30000×30000×30000 voxels, more than the limit"),
        ({"dim": [3, 1000, 1000, 1000]}, "calls for 2,000,000,352 bytes"),
        ({"dim": [3, 31, -26, 20]}, "damaged header"),
        ({"dim": [9]}, "header that is cut off or damaged"),
        ({"datatype": [1]}, "header that is cut off or damaged"),
        ({"pixdim": [0]}, "spacing of 0 × 1.5 × 2.5"),
        ({"pixdim": [np.nan]}, "spacing of nan"),
        ({"srow": [0] * 12, "codes": [0, 1]}, "singular|spacing of 0"),
        ({"srow": [1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0]}, "singular"),
        ({"qoffset": [np.inf], "codes": [1, 0]}, "origin"),
    ],
    ids=str,
)
def test_impossible_headers_are_refused_from_the_header_alone(tmp_path, name, fields, message):
    with pytest.raises(InputError, match=message):
        read_grid(edited(tmp_path / name, **fields), "image")
