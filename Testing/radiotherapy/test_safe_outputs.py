"""DICOM export, contours and dose: failed results, paths, other people's files and a full disk."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_support import write_series
from radiotherapy_support import CENTRE, Scene, slices_of, write_rtdose, write_rtstruct
from support import oblique_grid

import gaussiandir
from gaussiandir import InputError, accumulate_dose, carry_contours, export_dicom
from gaussiandir.commands.shell import main
from gaussiandir.errors import FailedResultWarning
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.dicom.series import open_series
from gaussiandir.io.images.itk import image_of
from gaussiandir.results.dicom.export import save_with_dicom
from gaussiandir.results.report import signature_of

pytestmark = pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")

GRID = oblique_grid((6, 12, 14), (3.0, 2.0, 1.8))
SHIFT = (1, 0, 0)
COMMANDS = {
    "export": ("dicom export {} --out out", "registration.dcm"),
    "contours": ("contours {} Smith/RS --out out", "structures.dcm"),
    "dose": ("dose {} Smith/RD --out out", "dose.dcm"),
}


def two_gray(points):
    return np.full(points.shape[:-1], 2.0)


@pytest.fixture
def scene(tmp_path, monkeypatch):
    """In a folder that names the patient, with the results "good" and "failed" beside it."""
    monkeypatch.chdir(tmp_path)
    scene = Scene(tmp_path / "Smith", GRID, GRID)
    write_rtstruct("Smith/RS", scene.moving, {"Marker": [("POINT", CENTRE[None])]})
    write_rtdose("Smith/RD", scene.moving, GRID, two_gray)
    (result := scene.shifted(SHIFT)).save("good")
    result.report["status"] = "failed"
    result.save("failed")
    return scene


def naming_the_patient(folder):
    return [path.name for path in Path(folder).rglob("*") if path.is_file() and b"Smith" in path.read_bytes()]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_failed_result_is_used_only_when_asked(scene, name, capfd):
    command = COMMANDS[name][0].format("failed").split()
    assert main(command) == 2 and "--use-failed" in capfd.readouterr().err and not Path("out").exists()
    assert main([*command, "--use-failed"]) == 0
    assert pydicom.dcmread(Path("out", COMMANDS[name][1])).SeriesDescription.startswith("FAILED")


def test_python_warns_of_a_failed_result(scene):
    result = gaussiandir.load("failed")
    for function, *arguments in (
        (export_dicom, "a"),
        (carry_contours, "Smith/RS", "b"),
        (accumulate_dose, "Smith/RD", "c"),
    ):
        with pytest.warns(FailedResultWarning):
            function(result, *arguments)


@pytest.mark.parametrize("status", ["failed", "doubtful", "ok"])
def test_our_reg_file_keeps_its_results_status(scene, status):
    (result := scene.shifted(SHIFT)).report["status"] = status
    export_dicom(result, "dicom")
    assert gaussiandir.load("dicom/registration.dcm", fixed=scene.fixed, moving=scene.moving).status == status
    command = "contours dicom/registration.dcm Smith/RS --fixed Smith/fixed --moving Smith/moving --out out"
    assert main(command.split()) == 2 * (status == "failed")


def test_what_a_failed_result_carried_stays_failed(scene):
    accumulate_dose("failed", "Smith/RD", "a"), carry_contours("failed", "Smith/RS", "b")
    other = write_rtdose("other", scene.moving, GRID, two_gray)
    assert main(f"dose good {other} --add a/dose.dcm --out out".split()) == 2
    assert main(["contours", "good", "b/structures.dcm", "--out", "out"]) == 2
    assert accumulate_dose("good", other, "out", add="a/dose.dcm")["status"] == "failed"


def test_no_file_has_a_path_unless_it_is_asked_for(scene):
    wide = oblique_grid((9, 9, 9), (9, 9, 9))
    dose = write_rtdose(scene.folder / "wide", scene.moving, wide, two_gray, PatientName="Another^Spelling")
    drawn = write_rtstruct(scene.folder / "RS", scene.moving, {"A": [("POINT", CENTRE[None])]}, PatientName="Other")
    summary = accumulate_dose("good", dose, "out/dose")
    assert len(summary["warnings"]) == 2 and summary["doses"][0]["path"] == str(dose)
    assert carry_contours("good", drawn, "out/contours")["warnings"]
    scans = [open_series(folder, "scan") for folder in (scene.fixed, scene.moving)]
    save_with_dicom(scene.shifted(SHIFT), *scans, Path("out/result"), overwrite=False)
    assert naming_the_patient("out") == []
    assert "dicom/registration.dcm" in json.loads(Path("out/result/report.json").read_text())["checksums"]
    save_with_dicom(scene.shifted(SHIFT), *scans, Path("out/result"), overwrite=True, identifiers=True)
    assert main(f"dose good {dose} --out out/dose --overwrite --identifiers".split()) == 0
    assert sorted(naming_the_patient("out")) == ["dose.json", "report.json"]


@pytest.mark.parametrize("name", COMMANDS)
def test_another_computer_asks_for_the_scans(scene, name, monkeypatch, capfd, tmp_path):
    result = scene.shifted(SHIFT)
    for role in ("fixed", "moving"):
        result.report[role]["series"] = slices_of(scene.folder / role)[0].SeriesInstanceUID
    result.save("sent")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    command = COMMANDS[name][0].format("sent").split()
    assert main(command) == 2
    assert "no known place on this computer. Say where it is with --fixed" in capfd.readouterr().err
    assert main([*command, "--fixed", "Smith/moving", "--moving", "Smith/fixed"]) == 2
    assert main([*command, "--fixed", "Smith/fixed", "--moving", "Smith/moving"]) == 0


def test_another_scan_on_the_same_grid_is_not_taken_for_a_registered_copy(scene):
    def of_a_copy(volume):
        result = scene.shifted(SHIFT)
        result.report["fixed"] |= {"path": None, "signature": signature_of(volume)}
        return result

    other = Volume(np.random.default_rng(0).integers(0, 900, GRID.shape), GRID)
    result = of_a_copy(open_series(scene.fixed, "scan").read())
    sitk.WriteImage(image_of(other), "other.nrrd")
    for given in (write_series(other, "other"), "other.nrrd"):
        with pytest.raises(InputError, match="not the one that was registered"):
            carry_contours(result, "Smith/RS", "out", fixed=given)
    doses = ["Smith/RD", write_rtdose("RD", scene.moving, GRID, two_gray)]
    with pytest.raises(InputError, match="do not share their fixed scan"):
        accumulate_dose([result, of_a_copy(other)], doses, "out", to="fixed")
    assert carry_contours(result, "Smith/RS", "out", fixed=scene.fixed)["files"]["rtstruct"]


@pytest.mark.parametrize("name", COMMANDS)
def test_overwriting_replaces_our_files_and_no_others(scene, name):
    command, written = [*COMMANDS[name][0].format("good").split(), "--overwrite"], Path("out", COMMANDS[name][1])
    assert main(command) == 0
    before = written.read_bytes()
    assert main(command) == 0 and written.read_bytes() != before
    shutil.copy("Smith/RS", written)
    assert main(command) == 2 and written.read_bytes() == Path("Smith/RS").read_bytes()


def test_a_full_disk_is_named_and_leaves_nothing(scene):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
    try:
        with pytest.raises(InputError, match=r"^Cannot write out.registration\.dcm: [\w ]+\. Check the free") as raised:
            export_dicom(gaussiandir.load("good"), "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.__cause__.errno == errno.EFBIG and not Path("out").exists()
