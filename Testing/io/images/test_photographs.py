import struct
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from gaussiandir import InputError
from gaussiandir.io.images.photographs import read_photograph, read_pixels, write_photograph

DEEP = np.random.default_rng(0).integers(0, 65536, (70, 90, 4), np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)
KINDS = {
    f"{name}{bits}": pixels[..., channels].copy()
    for bits, pixels in ((8, BYTES), (16, DEEP))
    for name, channels in (("grey", 0), ("rgb", slice(3)), ("rgba", slice(4)))
}


def as_image(pixels):
    return sitk.GetImageFromArray(pixels, isVector=pixels.ndim == 3)


def check(source, expected):
    expected = expected[..., :3] if expected.ndim == 3 else expected
    np.testing.assert_array_equal(read_photograph(source, "photograph"), expected, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".nrrd", ".nii.gz", ".mha"])
@pytest.mark.parametrize("kind", KINDS)
def test_files_are_read_in_pixels_and_in_their_own_depth(tmp_path, kind, suffix):
    pixels = KINDS[kind].copy()
    if (kind, suffix) == ("rgba8", ".tif"):  # ITK says that it has multiplied the colours by alpha, but has not.
        pixels[..., 3] = 255
    image = as_image(pixels)
    image.SetSpacing((0.1, 0.3))
    sitk.WriteImage(image, tmp_path / f"a{suffix}")
    check((tmp_path / f"a{suffix}").rename(tmp_path / f"Öga 眼{suffix.upper()}"), KINDS[kind])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{"byteorder": ">"}, {"compression": "lzw"}, {"tile": (32, 32)}, {"bigtiff": True}])
def test_tiff_layouts(tmp_path, kind, options):
    tifffile.imwrite(tmp_path / "a.tif", KINDS[kind], **options)
    check(tmp_path / "a.tif", KINDS[kind])


def test_colours_in_separate_planes_are_never_scrambled(tmp_path):
    for kind in ("rgb8", "rgb16"):
        planes = np.moveaxis(KINDS[kind], 2, 0)
        tifffile.imwrite(tmp_path / f"{kind}.tif", planes, photometric="rgb", planarconfig="separate")
    check(tmp_path / "rgb8.tif", KINDS["rgb8"])
    with pytest.raises(InputError, match="separate planes"):
        read_photograph(tmp_path / "rgb16.tif", "photograph")


@pytest.mark.parametrize("kind", ["grey8", "grey16"])
def test_a_tiff_in_which_zero_is_white_is_no_negative(tmp_path, kind):
    tifffile.imwrite(tmp_path / "a.tif", ~KINDS[kind], photometric="miniswhite")
    check(tmp_path / "a.tif", KINDS[kind])


def test_a_jpeg_is_read_as_stored_whatever_its_orientation(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(KINDS["rgb8"]).save(tmp_path / "a.jpg", exif=exif, dpi=(300, 300), subsampling=0)
    expected = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.jpg"))
    np.testing.assert_allclose(read_photograph(tmp_path / "a.jpg", "photograph"), expected.astype(int), atol=2)


def test_a_palette_gives_colours_or_indices(tmp_path):
    indices, palette = KINDS["grey8"] % 3, np.array([[0, 0, 0], [200, 10, 20], [5, 90, 30]], np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / "a.png")
    check(tmp_path / "a.png", palette[indices])
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.png", "mask", palette_indices=True), indices)


def test_a_thumbnail_is_passed_over(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(KINDS["rgb8"])
        file.write(KINDS["rgb8"][::4, ::4], subfiletype=1)
    check(tmp_path / "a.tif", KINDS["rgb8"])


def test_arrays_and_images_are_copied():
    pixels = KINDS["rgb8"]
    assert not np.shares_memory(read_photograph(pixels, "photograph"), pixels)
    check(sitk.GetImageFromArray(pixels[None], isVector=True), pixels)
    check(pixels.astype(np.int16), pixels.astype(np.float32))


@pytest.mark.parametrize("name", ["rgb8.jpg", "rgb8.png", "rgb8.tif", "rgb16.png", "rgb16.tif", "grey16.tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_a_file_that_is_cut_off_is_refused_quietly(tmp_path, capfd, name, share):
    path = tmp_path / name
    if path.suffix == ".tif":
        tifffile.imwrite(path, KINDS[path.stem])
    else:
        sitk.WriteImage(as_image(KINDS[path.stem]), path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is .*cut off or damaged"):
        read_photograph(path, "photograph")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_photograph_is_refused_from_its_header(tmp_path, side):
    Image.fromarray(KINDS["grey8"]).save(tmp_path / "a.png")
    stored = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + stored[24:29]
    (tmp_path / "a.png").write_bytes(stored[:12] + header + struct.pack(">I", zlib.crc32(header)) + stored[33:])
    with pytest.raises(InputError, match="limit of 64,000,000 pixels"):
        read_photograph(tmp_path / "a.png", "photograph")


def test_what_is_not_one_photograph_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([KINDS["grey8"]] * 2))
    tifffile.imwrite(tmp_path / "turned.tif", KINDS["grey8"], extratags=[(274, "H", 1, 3)])
    for source, message in [
        (tmp_path / "stack.tif", "several pages"),
        (tmp_path / "turned.tif", "orientation"),
        (tmp_path / "missing.png", "does not exist"),
        (tmp_path, "folder"),
        (sitk.Image([70, 70, 2], sitk.sitkUInt8), "2 slices"),
        (np.zeros((3, 70, 70)), r"shaped \(3, 70, 70\)"),
        (np.zeros((20, 70)), "70×20 pixels"),
        (np.full((70, 70), np.nan), "not finite"),
        ([[1, 2]], "not a list"),
    ]:
        with pytest.raises(InputError, match=message):
            read_photograph(source, "photograph")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("kind", ["grey8", "rgb8", "grey16", "rgb16"])
def test_written_photographs_are_exact(tmp_path, kind, suffix):
    write_photograph(KINDS[kind], tmp_path / f"Öga{suffix.upper()}")
    written = sitk.ReadImage((tmp_path / f"Öga{suffix.upper()}").rename(tmp_path / f"a{suffix}"))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(written), KINDS[kind], strict=True)


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32", "float64"])
@pytest.mark.parametrize("kind", ["grey8", "rgb8"])
def test_tiff_holds_other_types_exactly(tmp_path, kind, dtype):
    pixels = (KINDS[kind] * 1.37 - 100).astype(dtype)
    write_photograph(pixels, tmp_path / "a.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), pixels, strict=True)


def test_bits_are_never_cut(tmp_path):
    with pytest.raises(InputError, match=r"no uint16\. Use \.png or \.tif"):
        write_photograph(KINDS["rgb16"], tmp_path / "a.jpg")
