"""Units, offsets and calibrations that headers state. Every expected value is worked out by hand."""

import numpy as np
import pytest
import tifffile
from stack_support import noise, write_ome_zarr

from gaussiandir.errors import InputError
from gaussiandir.io.images.image_files import open_image, read_grid, read_image
from gaussiandir.io.images.photographs import read_values
from gaussiandir.sequence.files import read_frames

AXES = "space directions: (10,0,0) (0,20,0) (0,0,30)\nspace origin: (100,200,300)"
IN_LPS, IN_RAS = (f"space: {space}\n{AXES}" for space in ("LPS", "RAS"))


def nrrd(folder, lines, sizes="4 3 2"):
    header = f"NRRD0005\ntype: uchar\ndimension: {len(sizes.split())}\nsizes: {sizes}\nencoding: raw\n{lines}\n\n"
    (folder / "image.nrrd").write_bytes(header.encode() + bytes(200))
    return folder / "image.nrrd"


def metaimage(folder, lines):
    header = f"NDims = 3\nDimSize = 4 3 2\nElementType = MET_UCHAR\n{lines}\nElementDataFile = LOCAL\n"
    (folder / "image.mha").write_bytes(header.encode() + bytes(range(24)))
    return folder / "image.mha"


def imagej(path, array, **notes):
    notes = {"axes": "ZYX"[-array.ndim :], "unit": "um", "spacing": 30} | notes
    tifffile.imwrite(path, array, imagej=True, resolution=(0.1, 0.05), metadata=notes)
    return path


def assert_second_voxel_at(grid, place):
    np.testing.assert_allclose(grid.index_to_world([1, 1, 1]), place, rtol=1e-6)


@pytest.mark.parametrize(
    ("lines", "place"),
    [
        (f'{IN_LPS}\nspace units: "microns" "µm" "um"', [0.11, 0.22, 0.33]),
        (f'{IN_RAS}\nspace units: "cm" "mm" "m"', [-1100, -220, 330_000]),
        (f'space dimension: 3\n{AXES}\nspace units: "nm" "nm" "nm"', [110e-6, 220e-6, 330e-6]),
        (f'{IN_LPS}\nspace units: "pixel" "pixel" ""', [110, 220, 330]),
        ('spacings: 10 20 30\nunits: "um" "um" "um"', [0.01, 0.02, 0.03]),
        ("spacings: 10 20 30\naxis mins: 1 2 3\ncenters: node node cell", [11, 22, 48]),
        ('axis mins: 0 0 0\naxis maxs: 3 6 4\ncenters: node cell node\nunits: "cm" "cm" "cm"', [10, 30, 40]),
    ],
)
def test_nrrd(tmp_path, lines, place):
    path = nrrd(tmp_path, lines)
    assert_second_voxel_at(read_grid(path, "image"), place)
    assert_second_voxel_at(read_image(path, "image").grid, place)


@pytest.mark.parametrize(
    ("sizes", "lines"),
    [
        (
            "5 4 3 2",
            IN_RAS.replace("directions:", "directions: none")
            + '\nkinds: list domain domain domain\nspace units: "um" "um" "um"',
        ),
        (
            "4 3 2 5",
            "space: right-anterior-superior-time\nspace directions: (10,0,0,0) (0,20,0,0) (0,0,30,0) (0,0,0,1)\n"
            'space origin: (100,200,300,0)\nkinds: domain domain domain time\nspace units: "um" "um" "um" "ms"',
        ),
    ],
)
def test_frames_of_a_nrrd(tmp_path, sizes, lines):
    frames = read_frames(nrrd(tmp_path, lines, sizes)).volumes
    assert len(frames) == 5
    assert_second_voxel_at(frames[4].grid, [-0.11, -0.22, 0.33])


@pytest.mark.parametrize(
    ("lines", "message"),
    [(f'{IN_LPS}\nspace units: "cubits" "mm" "mm"', "'cubits', which is no known"), ("spacings: nan 1 1", "NaN")],
)
def test_a_nrrd_of_unknown_size_is_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_grid(nrrd(tmp_path, lines), "image")


def test_metaimage_unit_and_calibration(tmp_path):
    lines = (
        "ElementSpacing = 10 20 30\nOffset = 100 200 300\nDistanceUnits = um\n"
        "ElementToIntensityFunctionSlope = 2.5\nElementToIntensityFunctionOffset = -1000\nElementMax = 3"
    )
    volume = read_image(metaimage(tmp_path, lines), "image")
    assert_second_voxel_at(volume.grid, [0.11, 0.22, 0.33])
    np.testing.assert_array_equal(volume.array.ravel(), 2.5 * np.arange(24) - 1000)


def test_imagej_origin_is_the_voxel_at_zero(tmp_path):
    path = imagej(tmp_path / "a.tif", noise(), xorigin=3, yorigin=-2, zorigin=5)
    assert_second_voxel_at(read_grid(path, "image"), [-0.02, 0.06, -0.12])
    assert_second_voxel_at(open_image(path, "image", 1000).grid, [-2, 3, -4])


def test_ome_tiff_stage_position(tmp_path):
    planes = {"PositionX": [2.0] * 6, "PositionY": [-3.0] * 6, "PositionZ": [5 - 0.03 * k for k in range(6)]}
    planes |= {f"Position{axis}Unit": ["mm"] * 6 for axis in "XYZ"}
    notes = {"axes": "ZYX", "PhysicalSizeX": 10, "PhysicalSizeY": 20, "PhysicalSizeZ": 30, "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(), metadata=notes)
    assert_second_voxel_at(read_grid(tmp_path / "a.ome.tif", "image"), [2.01, -2.98, 4.97])


@pytest.mark.parametrize(("unit", "voxel_size"), [("micrometer", None), ("micrometer", "4,5,10"), (None, "4,5,10")])
def test_ome_zarr_translation(tmp_path, unit, voxel_size):
    path = write_ome_zarr(tmp_path / "a.ome.zarr", noise(), translation=(300, 200, 100), unit=unit)
    assert_second_voxel_at(open_image(path, "image", voxel_size).grid, [0.104, 0.205, 0.31])


@pytest.mark.parametrize(
    ("notes", "value", "dtype"),
    [
        ({"cf": 0, "c0": -32768.0, "c1": 1.0}, lambda x: x - 32768, "int16"),
        ({"cf": 0, "c0": -1024, "c1": 0.5}, lambda x: x / 2 - 1024, "float32"),
        ({"cf": 1, "c0": 1, "c1": 2, "c2": 3}, lambda x: 1 + 2 * x + 3 * x**2, "float32"),
        ({"min": 50, "max": 60}, lambda x: x, "uint16"),
    ],
)
def test_imagej_calibration_in_stacks_slices_and_photographs(tmp_path, notes, value, dtype):
    stored = noise((3, 64, 70))
    (tmp_path / "slices").mkdir()
    for number, plane in enumerate(stored):
        imagej(tmp_path / f"slices/{number}.tif", plane, **notes)
    expected = value(stored.astype(float)).astype(dtype)
    for source in (imagej(tmp_path / "a.tif", stored, **notes), tmp_path / "slices"):
        np.testing.assert_array_equal(read_image(source, "image").array, expected, strict=True)
    np.testing.assert_array_equal(read_values(tmp_path / "slices/1.tif", "image")[0], expected[1], strict=True)


def test_an_imagej_curve_that_is_not_applied_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Rodbard.*32-bit"):
        read_image(imagej(tmp_path / "a.tif", noise(), cf=7, c0=1, c1=1, c2=1, c3=1), "image")


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_an_inverted_display_changes_no_value(tmp_path, dtype):
    stored = noise((1, 64, 70), dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored[0], photometric="miniswhite")
    np.testing.assert_array_equal(open_image(tmp_path / "a.tif", "image", 5).read().array, stored)
    np.testing.assert_array_equal(read_values(tmp_path / "a.tif", "image")[0], stored[0])
