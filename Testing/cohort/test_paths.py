import shutil

import pytest
import SimpleITK as sitk
from cohort_support import BRIEF_FLAGS, HEADER, Study, did, known_pair, row, statuses
from support import files_naming

import gaussiandir
from gaussiandir.cohort import task
from gaussiandir.cohort.entry import message_without_paths
from gaussiandir.commands.shell import main
from gaussiandir.results import input_paths


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "Ada Quill")


def test_no_file_names_the_patient_but_the_caller_is_told(study):
    (study.folder / "Quill cut.nrrd").write_bytes((study.folder / "a_fixed.nrrd").read_bytes()[:900])
    bad = [
        "absent,../Mrs Quill/ct.nrrd,a_moving.nrrd",
        "cut,Quill cut.nrrd,a_moving.nrrd",
        "unscored,a_fixed.nrrd,a_moving.nrrd,Quill cut.nrrd,a_moving.csv",
        r"drive,D:\Ada Quill/ct.nrrd,a_moving.nrrd",
        r"share,\\scans\Ada Quill\ct.nrrd,a_moving.nrrd",
        "zero,Quill\0.nrrd,a_moving.nrrd",
    ]
    summary = study.lists(row("a"), *bad).run()
    assert statuses(summary) == ["ok"] + ["error"] * 6
    assert all("Quill" in pair["message"] for pair in summary["pairs"][1:])
    assert not files_naming("Quill", study.out)
    assert "does not exist" in study.table()[1]["message"]


def test_identifiers_stores_the_paths_until_it_is_left_out(study):
    study.lists(row("a"))
    command = ["cohort", str(study.manifest), "--out", str(study.out), "--workers=0", *BRIEF_FLAGS]
    assert main([*command, "--identifiers"]) == 0
    assert files_naming("Quill", study.out) == {"summary.csv", "index.html", "a/report.json"}
    assert main(command) == 0
    assert not files_naming("Quill", study.out)


def test_the_scans_are_found_though_a_worker_elsewhere_saved_the_result_and_they_have_moved(study, monkeypatch):
    sitk.WriteImage(known_pair("a").fixed > 0, study.folder / "mask.nrrd")
    monkeypatch.setattr(input_paths, "remember", lambda *_: None)
    study.lists(row("a") + ",mask.nrrd", header=HEADER + ",fixed_mask").run()
    fixed = gaussiandir.load(study.out / "a").report["fixed"]
    assert (fixed["path"], fixed["mask"]) == (str(study.folder / "a_fixed.nrrd"), str(study.folder / "mask.nrrd"))

    moved = shutil.move(study.folder, study.folder.with_name("archive"))
    monkeypatch.setattr(task, "register", None)
    assert did(Study(moved).lists(row("a") + ",mask.nrrd", header=HEADER + ",fixed_mask").run()) == {"kept": 1}
    assert gaussiandir.load(moved / "out/a").report["moving"]["path"] == str(moved / "a_moving.nrrd")


def test_a_slice_is_withheld_with_or_without_its_folder(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    (file := scans / "Ada Quill 7.dcm").touch()
    message = message_without_paths(f"{file} is cut off, unlike {file.name}.", [scans], [], tmp_path / "out")
    assert message == "[withheld] is cut off, unlike [withheld]."
