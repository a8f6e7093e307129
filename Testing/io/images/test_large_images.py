import json
import os
import pickle
import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from stack_support import noise, write_ome_zarr

from gaussiandir import InputError
from gaussiandir.io.images.image_files import fingerprint, open_image, read_grid, read_image
from gaussiandir.io.images.stacks import parse_voxel_size

VOXELS = noise()
BOX = np.s_[1:5, 9:35, 3:40]
IMAGEJ = {"imagej": True, "resolution": (1 / 4, 1 / 5), "metadata": {"axes": "ZYX", "spacing": 10, "unit": "micron"}}
OME_SIZES = {"PhysicalSizeX": 4, "PhysicalSizeY": 5, "PhysicalSizeZ": 0.01, "PhysicalSizeZUnit": "mm"}


def check(volume, voxels=VOXELS):
    volume = pickle.loads(pickle.dumps(volume))
    assert volume.voxels.dtype == voxels.dtype
    np.testing.assert_array_equal(volume.read().array, voxels)
    np.testing.assert_array_equal(volume.read(BOX).array, voxels[BOX])
    np.testing.assert_allclose(volume.grid.axes, [[0, 0, 0.004], [0, 0.005, 0], [0.01, 0, 0]])


def write_slices(folder, names, **options):
    for name, pixels in zip(names, VOXELS, strict=False):
        tifffile.imwrite(folder / name, pixels, **options)


@pytest.mark.parametrize(
    "given",
    ["6.45,6.45,10", "6.45x6.45x10 um", "6,45 × 6,45 × 10 µm", "6,45; 6,45; 10", "6.45, 6.45, 10", (6.45, 6.45, 10),
     "0.00645mm x 0.00645mm x 1e-2mm", "6450X6450X10000NM", "6.45 6.45 10 microns"],
)  # fmt: skip
def test_voxel_size_as_people_write_it(given):
    assert parse_voxel_size(given) == (0.00645, 0.00645, 0.01)


@pytest.mark.parametrize("given", ["0.05 mm", "0,05 mm", "50", 50])
def test_one_number_is_a_cube(given):
    assert parse_voxel_size(given) == (0.05,) * 3


@pytest.mark.parametrize(
    "given", ["", "5,10 um", "6,45,6,45,10", "1,1,0", "1,1,-1", "1,1,nan", "5 px", "1um 1um 1mm", []]
)
def test_unclear_voxel_size_is_refused(given):
    with pytest.raises(InputError, match="`voxel_size="):
        parse_voxel_size(given)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None, "byteorder": ">"},
        {"bigtiff": True, "compression": "lzw", "predictor": True, "rowsperstrip": 8},
        {"compression": "zlib", "tile": (16, 16), "metadata": None},
        {"imagej": True},
        {"resolution": (72, 72), "resolutionunit": "INCH"},
        {"ome": True, "metadata": {"axes": "ZYX"} | OME_SIZES | {"PhysicalSizeX": 352.78, "PhysicalSizeY": 352.78}},
        {"imagej": True, "metadata": {"axes": "TYX", "unit": "um", "spacing": 1}},
        {"imagej": True, "resolution": (1, 1), "metadata": {"axes": "ZYX", "unit": "um"}},
    ],
)
def test_stack_without_a_voxel_size_asks_for_one(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "brain.TIF", VOXELS, **options)
    with pytest.raises(InputError, match=r"fixed image .*brain.TIF does not state.*`voxel_size="):
        open_image(path, "fixed image")
    check(open_image(path, "image", "4,5,10"))


@pytest.mark.parametrize(
    "options",
    [
        IMAGEJ,
        IMAGEJ | {"truncate": True, "byteorder": ">"},
        IMAGEJ | {"compression": "zlib"},
        {"ome": True, "compression": "zstd", "metadata": {"axes": "ZYX"} | OME_SIZES},
    ],
)
def test_stack_with_a_voxel_size_is_an_ordinary_image_too(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "brain.tif", VOXELS, **options)
    check(volume := open_image(path, "image"))
    np.testing.assert_array_equal(read_image(path, "image").array, VOXELS)
    assert read_grid(path, "image").matches(volume.grid)
    np.testing.assert_allclose(open_image(path, "image", "1 mm").grid.spacing, 1)


def test_stack_written_page_by_page(tmp_path):
    for pixels in VOXELS:
        tifffile.imwrite(path := tmp_path / "brain.tif", pixels, append=True)
    check(open_image(path, "image", "4,5,10"))
    tifffile.imwrite(path, VOXELS[0, :-1], append=True)
    with pytest.raises(InputError, match="slice 1 is 45×37 uint16, but slice 7 is 45×36"):
        open_image(path, "image", "4,5,10")


@pytest.mark.parametrize("options", [{}, IMAGEJ, {"metadata": None, "compression": "zlib"}, {"ome": True}])
@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_cut_off_stack_is_refused(tmp_path, options, kept, capfd):
    tifffile.imwrite(path := tmp_path / "brain.tif", VOXELS, **options)
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(InputError, match="cut off"):
        open_image(path, "image", "4,5,10")
    assert not capfd.readouterr().err


@pytest.mark.parametrize("options", [{}, {"compression": "lzw", "rowsperstrip": 8}, {"tile": (64, 64)}])
def test_a_box_takes_far_less_memory_than_a_slice(tmp_path, options):
    voxels, box = noise((2, 2000, 2000)), np.s_[0:2, 990:1010, 500:600]
    tifffile.imwrite(path := tmp_path / "brain.tif", voxels, **options)
    volume = open_image(path, "image", "1")
    volume.read(box)  # Codecs load on first use.
    tracemalloc.start()
    try:
        found, peak = volume.read(box).array, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, voxels[box])
    assert peak < voxels[0].nbytes / 8


@pytest.mark.parametrize("options", [{"tile": (16, 16)}, {"compression": "zlib", "rowsperstrip": 8}])
@pytest.mark.parametrize("damage", ["unlisted", "unplaced", "past the end", "short"])
def test_a_lost_part_of_a_middle_slice_is_not_read_as_zeros(tmp_path, options, damage, capfd):
    tifffile.imwrite(path := tmp_path / "brain.tif", VOXELS, metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        page, kind = tiff.pages[3], "Tile" if "tile" in options else "Strip"
        offsets, counts = page.dataoffsets, page.databytecounts
        offsets, counts = {
            "unlisted": (offsets[:-1], counts[:-1]),
            "unplaced": ((0, *offsets[1:]), counts),
            "past the end": ((10**6, *offsets[1:]), counts),
            "short": (offsets, (21, *counts[1:])),
        }[damage]
        page.tags[f"{kind}Offsets"].overwrite(offsets)
        page.tags[f"{kind}ByteCounts"].overwrite(counts)
    with pytest.raises(InputError, match="cut off, damaged"):
        open_image(path, "image", "1").read()
    assert not capfd.readouterr().err


def test_an_empty_tile_stands_for_zeros(tmp_path):
    tiles = iter([VOXELS[0, :16, :16], None])
    tifffile.imwrite(path := tmp_path / "a.tif", tiles, shape=(16, 32), dtype="uint16", tile=(16, 16))
    expected = np.pad(VOXELS[:1, :16, :16], [(0, 0), (0, 0), (0, 16)])
    np.testing.assert_array_equal(open_image(path, "image", "1").read().array, expected)


@pytest.mark.parametrize("axes", ["ZCYX", "CZYX"])
def test_stack_channel_is_chosen_by_number(tmp_path, axes):
    both = np.stack([VOXELS * 0, VOXELS], axes.index("C"))
    tifffile.imwrite(path := tmp_path / "brain.ome.tif", both, metadata={"axes": axes} | OME_SIZES)
    with pytest.raises(InputError, match=r"2 channels.*brain.ome.tif#1"):
        open_image(path, "image")
    check(open_image(f"{path}#2", "image"))


def test_two_volumes_in_one_file_are_not_joined(tmp_path):
    for _ in range(2):
        tifffile.imwrite(tmp_path / "brain.tif", VOXELS, append=True)
    with pytest.raises(InputError, match="2 separate images"):
        open_image(tmp_path / "brain.tif", "image", "1")


def test_colour_stack_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "brain.tif", noise((5, 8, 9, 3), np.uint8))
    with pytest.raises(InputError, match="3 values in each pixel"):
        open_image(tmp_path / "brain.tif", "image", "1")


@pytest.mark.parametrize(
    "names",
    [
        ["s8.tif", "S9.TIF", "s10.tiff", "s11.tif", "s12.tif", "s13.tif"],
        [f"488_C01_{depth:06}.tif" for depth in range(80, 200, 20)],
        [f"plane{n}_z{n * 25 + n // 2}.ome.tif" for n in range(6)],
    ],
)
def test_folder_of_slices(tmp_path, names):
    write_slices(tmp_path, names, compression="lzw")
    for stray in ("._s8.tif", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("not an image")
    check(open_image(tmp_path, "image", (4, 5, 10)))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["z1.tif", "z2.tif", "z4.tif"], "missing between z2.tif and z4.tif"),
        (["z1_c0.tif", "z1_c1.tif", "z2_c0.tif", "z2_c1.tif", "z3_c0.tif"], "channels.*z1_c0.tif and z1_c1.tif"),
        (["red1.tif", "red2.tif", "green1.tif", "green2.tif"], "channels.*red.*green"),
        (["z1.tif", "z01.tif", "z2.tif"], "several channels or series"),
        (["brain.tif"], "one TIFF file, brain.tif"),
    ],
)
def test_folder_that_is_not_one_series(tmp_path, names, message):
    write_slices(tmp_path, names)
    with pytest.raises(InputError, match=message):
        open_image(tmp_path, "image", "1")


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (VOXELS[0, 1:], "z0.tif is 45×36 uint16, but z1.tif is 45×37 uint16"),
        (VOXELS[0].astype(np.uint8), "z0.tif is 45×37 uint8"),
        (VOXELS[:2], "2 pages .* in z0.tif"),
        (None, "cut off or damaged, z0.tif"),
    ],
)
def test_odd_slice_is_named(tmp_path, odd, message):
    write_slices(tmp_path, ["z0.tif", "z1.tif", "z2.tif"])
    os.truncate(tmp_path / "z0.tif", 900) if odd is None else tifffile.imwrite(tmp_path / "z0.tif", odd)
    with pytest.raises(InputError, match=message):
        open_image(tmp_path, "image", "1")


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    path = write_ome_zarr(tmp_path / "a.zarr", VOXELS[None, None], "tczyx", translation=(30, 20, 10), version=version)
    check(volume := open_image(path, "image"))
    np.testing.assert_allclose(volume.grid.origin, [0.01, 0.02, 0.03])
    np.testing.assert_array_equal(read_image(path, "image").array, VOXELS)


def test_ome_zarr_in_another_order_without_units(tmp_path):
    path = write_ome_zarr(tmp_path / "a.zarr", VOXELS.T.astype(">u2"), "xyz", unit=None)
    with pytest.raises(InputError, match="`voxel_size="):
        open_image(path, "image")
    check(open_image(path, "image", "4,5,10"))


def test_ome_zarr_channels_and_time_points(tmp_path):
    both, omero = np.stack([VOXELS * 0, VOXELS]), {"omero": {"channels": [{"label": "auto"}, {"label": "cFos"}]}}
    path = write_ome_zarr(tmp_path / "a.zarr", both, "czyx", attributes=omero)
    for channel in ("2", "cFos"):
        check(open_image(f"{path}#{channel}", "image"))
    for channel in ("", "#0", "#3"):
        with pytest.raises(InputError, match=r"2 channels \(auto, cFos\).*a.zarr#1"):
            open_image(f"{path}{channel}", "image")
    with pytest.raises(InputError, match="2 time points"):
        open_image(write_ome_zarr(path, both, "tzyx"), "image")


def test_damaged_or_unsafe_ome_zarr(tmp_path):
    path = write_ome_zarr(tmp_path / "a.zarr", VOXELS)
    (path / "s0/0.0.0").write_bytes(b"not a chunk, but long enough to have a header")
    with pytest.raises(InputError, match=r"a.zarr has a damaged chunk"):
        open_image(path, "image").read()
    with pytest.raises(InputError, match="no multiscales"):
        open_image(path / "s0", "image")
    header = path / "s0/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"compressor": {"id": "pickle"}}))
    with pytest.raises(InputError, match="pickle"):
        open_image(path, "image")
    header.write_text("{")
    with pytest.raises(InputError, match="damaged metadata"):
        open_image(path, "image")


def test_usual_formats_keep_their_voxel_size():
    volume = open_image(sitk.GetImageFromArray(VOXELS), "image", "4,5,10")
    np.testing.assert_array_equal(volume.grid.spacing, 1)
    np.testing.assert_array_equal(volume.read().array, VOXELS)


def test_fingerprint_follows_the_voxels(tmp_path):
    image = sitk.GetImageFromArray(VOXELS)
    assert fingerprint(image) == fingerprint(sitk.GetImageFromArray(VOXELS)) != fingerprint(image + 1)
    write_slices(tmp_path, ["z0.tif", "z1.tif"])
    sitk.WriteImage(image, tmp_path / "a.mhd")
    write_ome_zarr(tmp_path / "a.zarr", VOXELS)
    for source, part in (("", "z1.tif"), ("a.mhd", "a.raw"), ("a.zarr", "a.zarr/s0/0.0.0"), ("z0.tif", "z0.tif")):
        before = fingerprint(tmp_path / source)
        (tmp_path / "log.txt").write_text(source)
        assert fingerprint(tmp_path / source) == before
        os.utime(tmp_path / part, (1, 1))
        assert fingerprint(tmp_path / source) != before
