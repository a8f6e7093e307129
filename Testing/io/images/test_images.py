import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from image_support import assert_same_volume, flat_grid, left_handed_grid, noise_volume, read_with_itk, sheared_grid
from support import oblique_grid, real_data

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import read_grid, read_image, write_image
from gaussiandir.io.images.itk import image_of

SINGLE_FILES = [".nii", ".nii.gz", ".nrrd", ".mha"]
ALL_FILES = [*SINGLE_FILES, ".nhdr", ".mhd"]
VOLUMES = {
    **{name: noise_volume(dtype=name) for name in ("uint8", "int8", "int16", "uint32", "int64", "float32", "float64")},
    "left-handed": noise_volume(left_handed_grid()),
    "one slice": noise_volume(oblique_grid(shape=(1, 6, 7))),
    "2D": noise_volume(flat_grid()),
    "vectors": noise_volume(dtype="float32", components=[3]),
    "2D vectors": noise_volume(flat_grid(), dtype="float32", components=[2]),
}


@pytest.fixture(autouse=True)
def nothing_on_stderr(capfd):
    yield
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", ALL_FILES)
@pytest.mark.parametrize("name", VOLUMES)
def test_reads_what_itk_writes(tmp_path, name, suffix):
    path = tmp_path / f"image{suffix}"
    sitk.WriteImage(image_of(VOLUMES[name]), path, useCompression=name != "int16")
    assert_same_volume(read_image(path, "image", vectors=True), VOLUMES[name])
    assert read_grid(path, "image").matches(VOLUMES[name].grid)


@pytest.mark.parametrize("suffix", SINGLE_FILES)
@pytest.mark.parametrize("name", VOLUMES)
def test_itk_reads_what_is_written(tmp_path, name, suffix):
    write_image(VOLUMES[name], tmp_path / f"image{suffix}")
    assert_same_volume(read_with_itk(tmp_path / f"image{suffix}"), VOLUMES[name])


@pytest.mark.parametrize("suffix", SINGLE_FILES)
@pytest.mark.parametrize("case", [str.upper, str.title])
def test_shear_and_nan_under_a_non_ascii_name_in_any_case(tmp_path, suffix, case):
    is_nifti = suffix.startswith(".nii")
    volume = noise_volume(oblique_grid() if is_nifti else sheared_grid(0.005), "float32")
    volume.array[1, 2, 3:5] = np.nan, np.inf
    path = tmp_path / f"肺 Größe{case(suffix)}"
    write_image(volume, path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same_volume(read_image(str(path), "image"), volume)


@pytest.mark.parametrize(("dtype", "stored"), [("bool", "uint8"), ("float16", "float32"), (">i2", "int16")])
def test_arrays_that_no_format_holds_are_converted(tmp_path, dtype, stored):
    volume = noise_volume(dtype=dtype)
    write_image(Volume(np.asfortranarray(volume.array), volume.grid), tmp_path / "image.nii.gz")
    assert_same_volume(read_with_itk(tmp_path / "image.nii.gz"), Volume(volume.array.astype(stored), volume.grid))


@pytest.mark.parametrize("suffix", ALL_FILES)
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kept", [20, 1000, -1])
def test_cut_off_file_is_refused(tmp_path, suffix, compressed, kept):
    path = tmp_path / f"image{suffix}"
    sitk.WriteImage(image_of(noise_volume()), path, useCompression=compressed)
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"The fixed image {re.escape(str(path))} .*cut off.* again"):
        read_image(path, "fixed image")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_one_changed_byte_in_compressed_data_is_noticed(tmp_path, suffix):
    path = tmp_path / f"image{suffix}"
    write_image(noise_volume(), path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_image(path, "image")


@pytest.mark.parametrize("suffix", SINGLE_FILES)
def test_damaged_headers_are_read_or_refused_but_never_crash(tmp_path, suffix):
    path = tmp_path / f"image{suffix}"
    write_image(noise_volume(oblique_grid(shape=(3, 4, 5))), path)
    whole, random, refusals = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(200):
        data = np.frombuffer(whole, np.uint8).copy()
        data[random.integers(min(len(data), 450), size=2)] = random.choice(list(b"\0\x7f\xff 09-e\n"), 2)
        path.write_bytes(data)
        try:
            assert np.isfinite(read_image(path, "image").grid.matrix).all()
        except InputError:
            refusals += 1
    assert refusals > 5


@pytest.mark.parametrize("suffix", ALL_FILES)
@pytest.mark.parametrize(
    ("content", "message"), [(None, "does not exist"), (b"", "empty"), (b"<html>" * 99, "is not a")]
)
def test_missing_empty_and_foreign_files(tmp_path, suffix, content, message):
    path = tmp_path / f"image{suffix}"
    if content is not None:
        path.write_bytes(content)
    for read in (read_image, read_grid):
        with pytest.raises(InputError, match=f"The mask .* {message}"):
            read(path, "mask")


def test_unreadable_file(tmp_path, monkeypatch):
    write_image(noise_volume(), tmp_path / "image.nii")

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "open", refuse)  # File modes do not stop a superuser.
    with pytest.raises(InputError, match="cannot be read: Permission denied"):
        read_image(tmp_path / "image.nii", "image")


def test_things_that_are_not_images(tmp_path):
    (tmp_path / "points.csv").write_text("1,2,3\n")
    with pytest.raises(InputError, match=r"not in a known format.*\.nii\.gz"):
        read_image(tmp_path / "points.csv", "image")
    with pytest.raises(InputError, match="path or a SimpleITK image, not a ndarray"):
        read_image(np.zeros((3, 3)), "image")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "image.nii")
    with pytest.raises(InputError, match="pipe"):
        read_image(tmp_path / "image.nii", "image")


@pytest.mark.parametrize("suffix", [None, *SINGLE_FILES])
def test_fourth_dimension_vectors_and_complex_voxels(tmp_path, suffix):
    def source(image):
        if suffix:
            sitk.WriteImage(image, tmp_path / f"image{suffix}")
        return tmp_path / f"image{suffix}" if suffix else image

    image = image_of(noise_volume())
    assert_same_volume(read_image(source(sitk.JoinSeries([image])), "image"), noise_volume())
    with pytest.raises(InputError, match=r"4 dimensions \(31×26×20×2\)"):
        read_image(source(sitk.JoinSeries([image, image])), "image")
    with pytest.raises(InputError, match="3 values in each voxel"):
        read_image(source(image_of(VOLUMES["vectors"])), "image")
    with pytest.raises(InputError, match=r"complex|2 values"):  # MetaImage stores complex numbers as pairs.
        read_image(source(sitk.Image([4, 5, 6], sitk.sitkComplexFloat32)), "image")


def test_callers_image_is_not_shared():
    image = image_of(noise_volume())
    before = sitk.Hash(image)
    read_image(image, "image").array[:] = 0
    assert sitk.Hash(image) == before


@pytest.mark.parametrize("suffix", SINGLE_FILES)
def test_reading_from_several_threads(tmp_path, suffix):
    write_image(noise_volume(), tmp_path / f"image{suffix}")
    with ThreadPoolExecutor(2) as pool:
        for volume in pool.map(read_image, [tmp_path / f"image{suffix}"] * 8, ["image"] * 8):
            assert_same_volume(volume, noise_volume())


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.png", "names no image format"), ("a.mhd", "second file"), ("a.nhdr", "second file"), ("no/a.nii", "No such")],
)
def test_unwritable_names(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_image(noise_volume(), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", SINGLE_FILES)
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_is_reported(tmp_path, suffix):
    (tmp_path / f"image{suffix}").symlink_to("/dev/full")
    with pytest.raises(InputError, match=r"Cannot write .*No space left"):
        write_image(noise_volume(), tmp_path / f"image{suffix}")


@pytest.mark.parametrize("suffix", SINGLE_FILES)
def test_no_copy_passes_through_the_temporary_folder(tmp_path, monkeypatch, suffix):
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
        write_image(noise_volume(), tmp_path / f"image{suffix}")
        assert_same_volume(read_image(tmp_path / f"image{suffix}", "image"), noise_volume())


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a limit on address space")
@pytest.mark.parametrize("name", ["big.nrrd", "big.mha", "big.nii"])
def test_a_whole_image_that_memory_cannot_hold_is_not_called_damaged(tmp_path, name):
    nifti = nibabel.Nifti1Header()
    nifti.set_data_shape((1000, 1000, 1000))
    headers = {
        "big.nrrd": b"NRRD0004\ntype: float\ndimension: 3\nsizes: 1000 1000 1000\nendian: little\nencoding: raw\n\n",
        "big.mha": b"NDims = 3\nDimSize = 1000 1000 1000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n",
        "big.nii": nifti.binaryblock + bytes(4),
    }
    (tmp_path / name).write_bytes(headers[name])
    os.truncate(tmp_path / name, len(headers[name]) + 4 * 10**9)
    script = (
        "import resource, sys; from gaussiandir.io.images.image_files import read_image;"
        "resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2); read_image(sys.argv[1], 'image')"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / name], capture_output=True, text=True, check=False)
    assert "does not fit in memory" in done.stderr.splitlines()[-1]


def test_stderr_works_again_after_a_refusal(tmp_path, capfd):
    (tmp_path / "image.mha").write_text("ElementDataFile = LOCAL\n")
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / "image.mha", "image")
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"


@pytest.mark.parametrize("name", ["lung/dirlab04_T00.nii.gz", "t1-pd/pd.nii.gz", "lung-followup/baseline.mha"])
def test_real_scans_agree_with_itk(name):
    assert_same_volume(read_image(real_data(name), "image"), read_with_itk(real_data(name)))
