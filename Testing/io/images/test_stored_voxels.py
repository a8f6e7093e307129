import gzip
import tracemalloc

import pytest
import SimpleITK as sitk
from image_support import assert_same_volume, noise_volume, read_with_itk
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.io.images.image_files import read_image, write_image


@pytest.fixture
def plain_bytes(tmp_path):
    write_image(noise_volume(), tmp_path / "plain.nii")
    return (tmp_path / "plain.nii").read_bytes()


def test_gzip_in_many_members_with_padding(tmp_path, plain_bytes):
    members = [gzip.compress(plain_bytes[start : start + 200]) for start in range(0, len(plain_bytes), 200)]
    (tmp_path / "image.nii.gz").write_bytes(b"".join(members) + bytes(64))
    assert_same_volume(read_image(tmp_path / "image.nii.gz", "image"), noise_volume())


def test_compression_is_told_by_content(tmp_path, plain_bytes):
    (tmp_path / "unpacked.nii.gz").write_bytes(plain_bytes)
    (tmp_path / "packed.nii").write_bytes(gzip.compress(plain_bytes))
    for name in ("unpacked.nii.gz", "packed.nii"):
        assert_same_volume(read_image(tmp_path / name, "image"), noise_volume())


def test_file_that_was_cut_off_before_it_was_compressed(tmp_path, plain_bytes):
    (tmp_path / "image.nii.gz").write_bytes(gzip.compress(plain_bytes[:-2]))
    with pytest.raises(InputError, match="calls for 32,592 bytes, but it holds at most 32,590"):
        read_image(tmp_path / "image.nii.gz", "image")


@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".nrrd"])
def test_bytes_depend_on_neither_name_nor_thread_count(tmp_path, suffix):
    volume = noise_volume(oblique_grid(shape=(50, 110, 120)))
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    try:
        for count in (1, 3):
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(count)
            write_image(volume, tmp_path / f"{count}{suffix}")
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    assert (tmp_path / f"1{suffix}").read_bytes() == (tmp_path / f"3{suffix}").read_bytes()
    assert_same_volume(read_with_itk(tmp_path / f"3{suffix}"), volume)


def test_reading_holds_one_copy_of_the_voxels_beside_itks(tmp_path):
    volume = noise_volume(oblique_grid(shape=(40, 256, 256)), "float64")
    volume.array[1:] = 0
    write_image(volume, tmp_path / "image.nii.gz")
    assert gzip.decompress((tmp_path / "image.nii.gz").read_bytes())[352:] == volume.array.tobytes()
    tracemalloc.start()
    try:
        read_image(tmp_path / "image.nii.gz", "image")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.3 * volume.array.nbytes
