import itertools
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from cohort_support import Study, did, known_pair, row, statuses, write_pair

from gaussiandir import Cancelled, InputError
from gaussiandir.cohort import sources as cohort_sources
from gaussiandir.cohort import task
from gaussiandir.cohort.folder import members_of
from gaussiandir.cohort.sources import identity, unchanged


def test_a_copied_study_with_a_new_row_registers_only_that(study, tmp_path):
    study.run()
    table = study.table()
    shutil.copytree(study.folder, tmp_path / "copy")
    copy = Study(tmp_path / "copy").lists(row("c"), row("a"), row("b"))
    assert did(copy.run(threads=1)) == {"kept": 2, "registered": 1}
    assert [line["dice"] for line in copy.table()[1:]] == [line["dice"] for line in table]


def test_an_image_that_changes_under_its_old_size_and_date_is_noticed(study):
    study.run()
    before = (changed := study.folder / "a_fixed.nrrd").stat()
    write_pair(study.folder, "a", like="c")
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changed.stat().st_size == before.st_size
    assert did(study.run()) == {"kept": 1, "registered": 1}
    assert study.error("a", like="c") < 1 < study.error("a")


def test_changed_settings_are_noticed_and_the_users_files_are_kept(study):
    study.lists(row("a")).run()
    (study.out / "a/notes.txt").write_text("looks fine")
    summary = study.run(steps=41)
    assert did(summary) == {"registered": 1}
    assert '"steps": 41' in (study.out / "a/report.json").read_text()
    assert "older than this result: notes.txt" in summary["pairs"][0]["message"]


def test_changed_ground_truth_is_scored_again_without_registering(study):
    study.lists(row("a")).run()
    written = study.written_at("a")
    np.savetxt(study.folder / "a_moving.csv", known_pair("a").points, delimiter=",", header="x,y,z", comments="")
    summary = study.run()
    assert (did(summary), study.written_at("a")) == ({"scored": 1}, written)
    assert summary["pairs"][0]["landmark_error"] > 1
    assert "further apart" in summary["pairs"][0]["message"]


def test_a_damaged_result_is_made_again(study):
    study.run()
    (study.out / "a/transform.h5").write_bytes(b"")
    (study.out / "b/report.json").unlink()
    assert did(study.run()) == {"registered": 2}
    assert study.error("a") < 1 and (study.out / "b/report.json").exists()


def test_a_file_that_a_power_cut_zeroed_is_made_again(study):
    study.run()
    before = (warped := study.out / "a/warped.nii.gz").stat()
    warped.write_bytes(bytes(before.st_size))
    os.utime(warped, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert did(study.run()) == {"kept": 1, "registered": 1}
    assert sitk.GetArrayFromImage(sitk.ReadImage(warped)).max() > 600


def test_files_that_the_user_has_edited_are_kept_when_they_are_made_again(study):
    study.lists(row("a")).run()
    sitk.WriteImage(known_pair("b").fixed, study.out / "a/warped.nii.gz")
    (study.out / "summary.csv").write_text((study.out / "summary.csv").read_text() + "checked by eye")
    edited = [(study.out / name).read_bytes() for name in ("a/warped.nii.gz", "summary.csv")]
    assert "changed-1-warped.nii.gz" in study.run()["pairs"][0]["message"]
    assert did(study.run(seed=1)) == {"registered": 1}
    assert [path.read_bytes() for path in sorted(study.out.rglob("changed-*"))] == edited
    assert [line["status"] for line in study.table()] == ["ok"]


def test_a_record_with_sizes_for_checksums_is_taken_up(study):
    study.lists(row("a")).run()
    (path,) = study.out.glob(".cohort/pairs/*/record.json")
    record = json.loads(path.read_text())
    record["members"] |= {name: (study.out / "a" / name).stat().st_size for name in ("warped.nii.gz", "gaussians.npz")}
    path.write_text(json.dumps(record))
    for checksums in study.out.glob(".cohort/*.sha256"):
        checksums.unlink()
    assert statuses(study.run()) == ["ok"] and not list(study.out.rglob("changed-*"))


def test_nothing_stays_hidden_of_a_pair_that_is_no_longer_listed(study):
    study.run()
    study.lists("a,typo.nrrd,a_moving.nrrd", row("b")).run()
    shutil.rmtree(study.out / "b")
    study.lists("c,typo.nrrd,c_moving.nrrd").run()
    assert study.error("a") < 1 and not list(study.out.glob(".cohort/**/*.nii.gz"))
    assert len(list(study.out.glob(".cohort/**/*.jpg"))) == 1


def test_the_inside_of_an_ome_zarr_result_is_vouched_for(tmp_path):
    (chunk := tmp_path / "field.ome.zarr/0/1/2").parent.mkdir(parents=True)
    chunk.write_bytes(b"voxels")
    whole = members_of(tmp_path)
    (tmp_path / "field.ome.zarr/notes.txt").touch()
    assert members_of(tmp_path) == whole
    chunk.write_bytes(bytes(6))
    assert members_of(tmp_path) != whole


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_result_and_its_record_are_synced_before_they_take_their_places(study, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(Path(f"/proc/self/fd/{descriptor}").resolve()))
    study.lists(row("a")).run()
    staged = {path.name for path in synced if "scratch" in path.parts}
    assert staged >= {path.name for path in (study.out / "a").iterdir()}
    assert any(path.parent.name.startswith(".partial") and path.name == "record.json" for path in synced)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_result_that_was_made_private_stays_so_when_it_is_replaced(study):
    study.lists(row("a")).run()
    (study.out / "a").chmod(0o700)
    for name in ("a/warped.nii.gz", "index.html"):
        (study.out / name).chmod(0o600)
    assert did(study.run(seed=1)) == {"registered": 1}
    modes = [(study.out / name).stat().st_mode & 0o777 for name in ("a", "a/warped.nii.gz", "index.html")]
    assert modes == [0o700, 0o600, 0o600]


def test_a_pair_whose_scan_changes_while_it_runs_is_an_error(study, monkeypatch):
    def register(*arguments, usual=task.register, **options):
        write_pair(study.folder, "a", like="c")
        return usual(*arguments, **options)

    monkeypatch.setattr(task, "register", register)
    assert "changed while it ran" in study.lists(row("a")).run()["pairs"][0]["message"]
    assert not (study.out / "a").exists()


def test_a_change_in_another_file_of_an_ome_tiff_is_noticed(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in (0, 1)
    )

    def write(z, value):
        sizes = 'SizeX="9" SizeY="8" SizeZ="2" SizeC="1" SizeT="1"'
        pixels = f'<Pixels DimensionOrder="XYZCT" Type="uint8" {sizes}><Channel/>{planes}</Pixels>'
        text = f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image>{pixels}</Image></OME>'
        tifffile.imwrite(tmp_path / f"z{z}.ome.tif", np.full((8, 9), value, "u1"), description=text, metadata=None)

    write(0, 1), write(1, 1)
    known = identity(sources := {"fixed": tmp_path / "z0.ome.tif"}, tmp_path / "out")
    write(1, 2)
    assert not unchanged(known, sources, tmp_path / "out")


def test_a_result_that_is_not_current_leaves_its_place_but_is_not_lost(study):
    study.run()
    written = study.written_at("a")
    assert statuses(study.lists("a,typo.nrrd,a_moving.nrrd", row("b")).run()) == ["error", "ok"]
    assert not (study.out / "a").exists()
    with pytest.raises(Cancelled):
        study.lists(row("a"), row("b")).run(seed=1, cancel=lambda: not (study.out / "b").exists())
    assert not list(study.out.glob("*/transform.h5"))
    assert (did(study.run()), study.written_at("a")) == ({"kept": 2}, written)


@pytest.mark.slow
def test_a_stop_at_any_rename_is_mended_by_the_next_run(study, monkeypatch):
    class Killed(BaseException):
        pass

    def failing_at(step, calls, move):
        def moved(*arguments):
            if next(calls) >= step:
                raise Killed
            return move(*arguments)

        return moved

    study.lists(row("a")).run()
    (study.out / "a/notes.txt").touch()
    for step, like in enumerate(itertools.cycle("ca")):
        write_pair(study.folder, "a", like)
        calls = itertools.count()
        try:
            with monkeypatch.context() as patch:
                for name in ("rename", "replace"):
                    patch.setattr(Path, name, failing_at(step, calls, getattr(Path, name)))
                study.run()
        except Killed:
            assert statuses(study.run()) == ["ok"]
            assert study.error("a", like) < 1
        else:
            break
    assert step > 10


@pytest.mark.parametrize(
    ("source", "part"),
    [
        ("image.mhd", "image.raw"),
        ("image.hdr", "image.img"),
        ("scans", "scans/inner/1"),
        ("scans#CT 1/2", "scans/inner/1"),
    ],
)
def test_a_change_in_any_file_of_a_source_is_noticed(tmp_path, source, part):
    for name in ("image.mhd", "image.hdr"):
        sitk.WriteImage(known_pair("a").fixed, tmp_path / name)
    (tmp_path / "scans/inner").mkdir(parents=True)
    (tmp_path / "scans/inner/1").write_text("slice")
    sources, out = {"fixed": tmp_path / source}, tmp_path / "scans/out"
    known = identity(sources, out)
    out.mkdir()
    for harmless in (out / "summary.csv", tmp_path / "scans/.DS_Store", tmp_path / "scans/run.log", tmp_path / part):
        harmless.touch()
    assert unchanged(known, sources, out)
    (tmp_path / part).write_text("another")
    assert not unchanged(known, sources, out)


def test_a_quality_report_stays_and_leaves_with_its_result(study):
    study.lists(row("a")).run()
    (page := study.out / "a/report.html").write_text('<body id="gaussiandir-quality-report">')
    study.lists("a,typo.nrrd,a_moving.nrrd").run()
    assert not page.exists()
    assert did(study.lists(row("a")).run()) == {"kept": 1} and page.exists()
    assert statuses(study.run(seed=1)) == ["ok"] and not page.exists()


def test_a_dicom_export_leaves_with_its_result_but_never_with_a_users_file(study):
    study.lists(row("a")).run()
    (exported := study.out / "a/dicom").mkdir()
    (exported / "registration.dcm").write_bytes(b"\x08\0\x70\0\x0c\0\0\0GaussianDIR ")
    (mine := exported / "notes.txt").write_text("mine")
    assert "notes.txt would be lost" in study.run(seed=1)["pairs"][0]["message"]
    with pytest.raises(InputError, match="Line 3 takes"):
        study.lists(row("a"), "next,b_fixed.nrrd,out/a/dicom").run(seed=1)
    mine.unlink()
    assert statuses(study.lists(row("a")).run(seed=1)) == ["ok"] and not exported.exists()


def test_rows_that_choose_from_one_export_read_it_once(tmp_path, monkeypatch):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/1").write_text("slice")
    read, checksum = [], cohort_sources.checksum
    monkeypatch.setattr(cohort_sources, "checksum", lambda file: read.append(file) or checksum(file))
    rows = [{"fixed": tmp_path / "export#1", "moving": tmp_path / f"export#{number}"} for number in (2, 3, 4)]
    assert len({identity(sources, tmp_path / "out")["contents"] for sources in rows}) == 3
    assert len(read) == 1
