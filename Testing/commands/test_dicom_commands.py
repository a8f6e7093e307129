import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_support import dciodvfy_errors, program, unpacked, write_series
from reg_support import field_transform, moved_by, vector_grid
from synthetic import QUICK

import gaussiandir
from gaussiandir.commands.shell import main
from gaussiandir.io.images.image_files import read_image
from gaussiandir.io.images.itk import volume_of

SETTINGS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in QUICK.items()) + " --quiet"
REG = "result/dicom/registration.dcm"


@pytest.fixture(scope="module")
def exported(pair, tmp_path_factory):
    """Both scans in one folder, under two patients' names, and their result."""
    folder = tmp_path_factory.mktemp("dicom")
    write_series(volume_of(pair.fixed), folder / "scans", SeriesDescription="Plan")
    write_series(volume_of(pair.moving), folder / "scans", SeriesNumber=2, PatientName="Other^Person")
    for role, points in (("fixed", pair.points), ("moving", pair.fixed_to_moving(pair.points))):
        np.savetxt(folder / f"{role}.csv", points, delimiter=",")
    scans = [str(folder / "scans")] * 2
    choices = f"--fixed-series plan --moving-series 2 --dicom {SETTINGS}".split()
    assert main(["register", *scans, "--out", str(folder / "result"), *choices]) == 0
    return folder


@pytest.fixture
def here(exported, tmp_path, monkeypatch):
    shutil.copytree(exported / "result", tmp_path / "result")
    for name in ("scans", "fixed.csv", "moving.csv"):
        (tmp_path / name).symlink_to(exported / name)
    monkeypatch.chdir(tmp_path)


def test_register_writes_the_true_motion_and_the_same_image(pair, here):
    carried = moved_by(field_transform(vector_grid(REG)), pair.points)
    assert np.linalg.norm(carried - pair.fixed_to_moving(pair.points), axis=1).mean() < 0.5
    series, image = (read_image(f"result/{name}", "image").array for name in ("dicom/warped", "warped.nii.gz"))
    np.testing.assert_array_equal(series, image)


def test_report_keeps_the_patient_warning_without_names(here):
    text = Path("result/report.json").read_text()
    assert "different patients" in json.loads(text)["warnings"][0]
    assert not any(word in text for word in ("Phantom", "PHANTOM", "Person"))


def test_list(here, run):
    assert run("dicom list scans").out.splitlines()[1].split() == [
        "1",
        "CT",
        "20200102",
        "62×54×36",
        "1.4×1.5×2.2",
        "Plan",
    ]
    assert [each["number"] for each in json.loads(run("dicom list scans --json").out)["series"]] == [1, 2]


def test_evaluate_scores_the_file_as_it_does_the_result(here, run):
    points = "--fixed-points fixed.csv --moving-points moving.csv --json"
    own, bare = (json.loads(run(f"evaluate {source} {points}").out) for source in ("result", REG))
    assert bare["landmark_error"]["per_point"] == pytest.approx(own["landmark_error"]["per_point"], abs=1e-3)
    assert "landmark_error_rounded" not in bare and "could not be checked" in bare["warnings"][0]
    done = run(f"evaluate {REG} {points} --fixed scans#1 --moving scans#2 --picture picture.png")
    assert json.loads(done.out)["jacobian"] == pytest.approx(own["jacobian"], abs=1e-2)
    assert "different patients" in done.err and Path("picture.png").exists()


def test_warp_and_export_through_the_file(here, run):
    assert run(f"warp {REG} scans#2 --reference scans#1 --out warped.nrrd").status == 0
    made, own = (read_image(name, "image").array for name in ("warped.nrrd", "result/warped.nii.gz"))
    assert np.mean(np.abs(made - own) > 1) < 1e-4
    assert run(f"warp {REG} fixed.csv --to moving --out there.csv").status == 0
    assert run(f"warp {REG} there.csv --out back.csv").status == 0
    start = np.loadtxt("fixed.csv", delimiter=",")
    there, back = (
        np.genfromtxt(name, delimiter=",", names=True)[["x", "y", "z"]].tolist() for name in ("there.csv", "back.csv")
    )
    np.testing.assert_allclose(there, gaussiandir.load("result").fixed_to_moving(start), atol=1e-3)
    np.testing.assert_allclose(back, start, atol=2e-3)
    assert run(f"export {REG} --fixed scans#1 --field field.nrrd").status == 0
    own = volume_of(gaussiandir.load("result").displacement_field()).array
    np.testing.assert_allclose(read_image("field.nrrd", "field", vectors=True).array, own, atol=1e-3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("register scans scans --out new", "holds 2 DICOM series"),
        ("register result/warped.nii.gz scans#2 --out new --dicom", "fixed image is not a DICOM series"),
        ("register result/warped.nii.gz scans#2 --out new --fixed-series 1", "is not a folder"),
        ("register scans#1 result/dicom/warped --out result --overwrite", "holds an input"),
        (f"warp {REG} scans#1 --out new.nrrd", "runs the other way"),
        (f"warp {REG} scans#1 --to moving --out new.nrrd", "Give that scan with --moving"),
        (f"warp {REG} fixed.csv --to moving --voxel-indices --out new.csv", "need their image"),
        ("warp result fixed.csv --fixed scans#1 --out new.csv", "are for a DICOM REG file"),
        (f"evaluate {REG} --fixed scans#2 --moving scans#1", "runs the other way"),
        ("dicom export result", "--overwrite"),
        (f"dicom export {REG} --out new", "Use that file as it is"),
        ("dicom list result/report.json", "is a file"),
    ],
)
def test_refusals(here, run, command, message):
    done = run(command)
    assert done.status == 2 and message in done.err
    assert not list(Path().glob("new*")) and Path(REG).exists()


def test_a_new_result_leaves_no_old_registration_beside_it(here, run, registered):
    Path("result/dicom/RS.dcm").write_text("mine")
    with pytest.raises(gaussiandir.InputError, match=r"RS\.dcm would be lost"):
        registered.save("result", overwrite=True)
    shutil.rmtree("result/dicom")
    assert run("dicom export result").status == 0 and Path(REG).exists()
    registered.save("result", overwrite=True)
    assert not Path("result/dicom").exists()


def test_a_users_own_dicom_folder_stays(here, run, registered):
    Path("case/dicom").mkdir(parents=True)
    Path("case/dicom/registration.dcm").write_text("mine")
    registered.save("case")
    registered.save("case", overwrite=True)
    assert "in the way" in run("register scans#1 scans#2 --out case --dicom --overwrite").err
    assert Path("case/dicom/registration.dcm").read_text() == "mine"


@pytest.mark.slow
def test_popi_against_dciodvfy_and_plastimatch(tmp_path, monkeypatch, run):
    """plastimatch cannot read a REG file, so it gets the file's vectors as an image."""
    (tmp_path / "popi").symlink_to(unpacked("popi-4dct"))
    monkeypatch.chdir(tmp_path)
    assert run("register popi/10 popi/60 --out result --preset lung-ct --dicom --quiet").status == 0
    assert [error for path in Path("result/dicom").rglob("*.dcm") for error in dciodvfy_errors(path)] == []
    points = np.loadtxt("popi/landmarks/10.txt")
    expected = gaussiandir.load("result").fixed_to_moving(points)
    sitk.WriteImage(vector_grid(REG), "vectors.mha")

    def plastimatch(*arguments):
        return subprocess.run([program("plastimatch"), *arguments], check=True, capture_output=True, text=True).stdout

    probed = plastimatch("probe", "--location", ";".join(" ".join(map(str, point)) for point in points), "vectors.mha")
    motion = np.array([line.rpartition(";")[2].split() for line in probed.splitlines()], float)
    misses = [np.linalg.norm(points + motion - expected, axis=1).max()]
    assert run("export result --field field.mha").status == 0
    plastimatch(
        "xf-convert",
        "--input",
        "field.mha",
        "--output-dicom",
        "theirs",
        "--fixed-rcs",
        "popi/10",
        "--moving-rcs",
        "popi/60",
    )
    theirs = gaussiandir.load(next(Path("theirs").iterdir()), fixed="popi/10", moving="popi/60")
    field = field_transform(sitk.ReadImage("field.mha"))
    misses.append(np.linalg.norm(theirs.fixed_to_moving(points) - moved_by(field, points), axis=1).max())
    print("Largest differences in mm:", *misses)
    assert max(misses) < 0.2
