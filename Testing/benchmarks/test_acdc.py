import gzip
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from paper import main
from paper_data import cases_at

SPACING = 1.5625, 1.5625, 10.0
PATIENTS = {"training/patient001": (1, 12), "training/patient090": (4, 11), "testing/patient101": (1, 9)}


def write_nifti(path, value, dtype, shape=(4, 10, 12), origin=(0, 0, 0)):
    """As in the download, the sform has unit voxels and only pixdim has the true ones."""
    image = sitk.GetImageFromArray(np.full(shape, value, dtype))
    image.SetSpacing(SPACING)
    sitk.WriteImage(image, path)
    content = bytearray(gzip.decompress(path.read_bytes()))
    struct.pack_into("<2h", content, 252, 0, 2)
    struct.pack_into("<12f", content, 280, *np.column_stack([np.diag([-1, -1, 1]), origin]).ravel())
    path.write_bytes(gzip.compress(content))


@pytest.fixture
def download(tmp_path):
    for place, (diastole, systole) in PATIENTS.items():
        folder = tmp_path / "ACDC" / "database" / place
        folder.mkdir(parents=True)
        info = f"ED: {diastole}\nES: {systole}\nGroup: DCM\nHeight: 170.0\nNbFrame: 30\nWeight: 70.0\n"
        (folder / "Info.cfg").write_text(info, newline="\r\n" if "testing" in place else "\n")
        (folder / f"{folder.name}_4d.nii.gz").touch()
        for label, frame in enumerate((diastole, systole), 1):
            write_nifti(folder / f"{folder.name}_frame{frame:02}.nii.gz", 100 + frame, np.int16)
            write_nifti(folder / f"{folder.name}_frame{frame:02}_gt.nii.gz", label, np.uint8, origin=(5, 6, 7))
    return tmp_path / "ACDC"


@pytest.mark.parametrize(("place", "frames"), PATIENTS.items())
def test_diastole_is_fixed_and_systole_moving(download, place, frames):
    pair = cases_at(download).readers[place[-10:]]()
    volumes = pair.fixed, pair.moving, *pair.labels
    assert [volume.array.max() for volume in volumes] == [100 + frames[0], 100 + frames[1], 1, 2]
    assert pair.fixed.grid.spacing == pytest.approx(SPACING[::-1])
    assert all(volume.grid.matches(pair.fixed.grid) for volume in volumes)


@pytest.mark.parametrize(
    ("place", "numbers"),
    [
        ("", [1, 90, 101]),
        ("database", [1, 90, 101]),
        ("database/testing", [101]),
        ("database/training/patient090", [90]),
    ],
)
def test_any_folder_on_the_way_to_the_patients_will_do(download, place, numbers):
    cases = cases_at(download / place)
    assert (list(cases.readers), cases.preset) == ([f"patient{n:03}" for n in numbers], "paper-cardiac")


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("Info.cfg", lambda file: file.unlink(), "has no Info.cfg"),
        ("Info.cfg", lambda file: file.write_text("ED: 1\nES: late\n"), "needs two lines like"),
        ("patient001_frame12_gt.nii.gz", lambda file: file.unlink(), "has no patient001_frame12_gt.nii.gz"),
        ("patient001_frame12.nii.gz", lambda file: file.write_text("<html>"), "frame12.nii.gz is not a NIfTI file"),
        ("patient001_frame01_gt.nii.gz", lambda file: write_nifti(file, 1, np.uint8, (4, 9, 9)), "differs in size"),
    ],
)
def test_a_damaged_download_is_explained(download, tmp_path, capsys, name, damage, words):
    damage(download / "database" / "training" / "patient001" / name)
    assert main([str(download), "--out", str(tmp_path / "out")]) == 2
    assert words in capsys.readouterr().err
