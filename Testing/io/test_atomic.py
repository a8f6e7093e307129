import errno
import json
import os
import stat
import zlib
from pathlib import Path

import pytest

from gaussiandir.errors import InputError
from gaussiandir.io.atomic import check_writable_file, check_writable_folder, whole_file, whole_folder

OWNED = ("transform.h5", "report.json", "picture.png")
CRC_OF_OLD = f"{zlib.crc32(b'old'):08x}"
RECORD = json.dumps({"format_version": 1, "moving": {}, "checksums": dict.fromkeys(OWNED[::2], CRC_OF_OLD)})
OLD = {"transform.h5": "old", "report.json": RECORD, "picture.png": "old", "notes.txt": "mine"}
FAILURES = [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left on device"), InputError)]


def contents(folder):
    return {entry.name: entry.is_file() and entry.read_text() for entry in folder.iterdir()}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def save_result(path, overwrite=True, failure=None):
    with whole_folder(path, overwrite=overwrite, owned=OWNED) as staging:
        fill(staging, {"transform.h5": "new", "report.json": "new"})
        if failure:
            raise failure


def test_file_appears_only_when_whole_with_usual_permissions(tmp_path):
    path = tmp_path / "new" / f"{'long' * 60}.nii.gz"
    with whole_file(path, overwrite=False) as partial:
        partial.write_text("new")
        assert partial.name.endswith(".nii.gz") and not path.exists()
    assert contents(path.parent) == {path.name: "new"}
    (tmp_path / "usual").write_text("")
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize(("failure", "raised"), FAILURES)
@pytest.mark.parametrize("name", ["notes.txt", "new/deeper/a.txt"])
def test_failed_file_changes_nothing(tmp_path, failure, raised, name):
    fill(tmp_path, OLD)
    with pytest.raises(raised), whole_file(tmp_path / name, overwrite=True) as partial:
        partial.write_text("half")
        raise failure
    assert contents(tmp_path) == OLD


def test_messages_name_the_file_asked_for(tmp_path):
    with pytest.raises(InputError) as caught, whole_file(tmp_path / "a.png", overwrite=False) as partial:
        raise InputError(f"Cannot write {partial}.")
    assert str(caught.value) == f"Cannot write {tmp_path / 'a.png'}."


def test_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="`overwrite=True`"), whole_file(tmp_path / "a", overwrite=False) as partial:
        partial.write_text("ours")
        fill(tmp_path, {"a": "theirs"})
    assert contents(tmp_path) == {"a": "theirs"}


def test_file_is_written_through_a_link(tmp_path):
    fill(tmp_path, {"real": "old"})
    (tmp_path / "link.csv").symlink_to("real")
    with whole_file(tmp_path / "link.csv", overwrite=True) as partial:
        partial.write_text(partial.suffix)
    assert (tmp_path / "link.csv").is_symlink() and (tmp_path / "real").read_text() == ".csv"


def test_early_refusals(tmp_path, monkeypatch):
    fill(tmp_path, OLD)
    (tmp_path / "alias").symlink_to("transform.h5")
    with pytest.raises(InputError, match="`overwrite=True`"):
        check_writable_file(tmp_path / "notes.txt", overwrite=False)
    with pytest.raises(InputError, match="also an input"):
        check_writable_file(tmp_path / "transform.h5", overwrite=True, inputs=[tmp_path / "gone", tmp_path / "alias"])
    with pytest.raises(InputError, match="is a folder"):
        check_writable_file(tmp_path, overwrite=True)
    with pytest.raises(InputError, match=r"notes\.txt is not a folder"):
        check_writable_file(tmp_path / "notes.txt" / "a" / "b.csv", overwrite=True)
    with pytest.raises(InputError, match="`overwrite=True`"):
        check_writable_folder(tmp_path, overwrite=False, owned=OWNED)
    with pytest.raises(InputError, match="also an input"):
        check_writable_folder(tmp_path, overwrite=True, owned=OWNED, inputs=iter([tmp_path / "alias"]))
    with pytest.raises(InputError, match="is not a folder"):
        check_writable_folder(tmp_path / "notes.txt", overwrite=True, owned=OWNED)
    check_writable_folder(tmp_path, overwrite=True, owned=OWNED, inputs=[tmp_path / "notes.txt"])
    monkeypatch.setattr(os, "access", lambda *_: False)  # File modes do not stop a superuser.
    with pytest.raises(InputError, match="no permission"):
        check_writable_folder(tmp_path / "a" / "b", overwrite=True, owned=OWNED)


def test_new_folder_has_usual_permissions(tmp_path):
    save_result(tmp_path / "results" / "case", overwrite=False)
    assert contents(tmp_path / "results") == {"case": False}
    assert contents(tmp_path / "results" / "case") == {"transform.h5": "new", "report.json": "new"}
    assert (tmp_path / "results" / "case").stat().st_mode == (tmp_path / "results").stat().st_mode


def test_folder_of_other_files_needs_no_overwrite(tmp_path):
    fill(tmp_path, {"notes.txt": "mine"})
    save_result(tmp_path, overwrite=False)
    assert contents(tmp_path) == {"transform.h5": "new", "report.json": "new", "notes.txt": "mine"}


@pytest.mark.parametrize("name", [".", "../link"])
def test_replacing_drops_stale_result_files_and_keeps_the_users(tmp_path, monkeypatch, name):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "real")
    fill(Path(), OLD)
    save_result(Path(name))
    assert contents(Path()) == {"transform.h5": "new", "report.json": "new", "notes.txt": "mine"}
    assert (tmp_path / "link").is_symlink()


def test_users_folder_with_a_result_name_is_not_deleted(tmp_path):
    (tmp_path / "picture.png").mkdir()
    with pytest.raises(InputError, match="is a folder"):
        save_result(tmp_path)


@pytest.mark.parametrize(("failure", "raised"), FAILURES)
@pytest.mark.parametrize("name", [".", "new/deeper"])
def test_failed_result_changes_nothing(tmp_path, failure, raised, name):
    fill(tmp_path, OLD)
    with pytest.raises(raised):
        save_result(tmp_path / name, failure=failure)
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("moves_done", range(1, 6))
def test_old_result_survives_an_interrupt_after_any_move(tmp_path, monkeypatch, moves_done):
    fill(tmp_path, OLD)
    rename, moves = Path.rename, []

    def interrupted_rename(source, destination):
        moves.append(rename(source, destination))
        if len(moves) == moves_done:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted_rename)
    with pytest.raises(KeyboardInterrupt):
        save_result(tmp_path)
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "theirs",
    [
        {"transform.h5": "theirs"},
        {"report.json": '{"format_version": 1, "title": "theirs"}'},
        {"report.json": "[1]", "picture.png": "theirs"},
        OLD | {"report.json": RECORD.replace("picture.png", "other.png")},
        OLD | {"picture.png": "edited"},
    ],
)
def test_what_we_did_not_write_is_kept_and_overwrite_is_not_advised(tmp_path, theirs, overwrite):
    fill(tmp_path, theirs)
    with pytest.raises(InputError, match="Move") as refusal:
        save_result(tmp_path, overwrite)
    assert "`overwrite" not in str(refusal.value) and "holds a result" not in str(refusal.value)
    assert contents(tmp_path) == theirs


def test_a_record_without_checksums_vouches_only_for_the_files_that_it_names(tmp_path):
    owned = "dose.dcm", "dvh.csv", "dose.json"
    record = {"format_version": 1, "files": {"rtdose": "dose.dcm", "table": None}}
    fill(tmp_path, {"dose.dcm": "ours", "dose.json": json.dumps(record)})
    check_writable_folder(tmp_path, overwrite=True, owned=owned)
    fill(tmp_path, {"dvh.csv": "theirs"})
    with pytest.raises(InputError, match=r"dvh\.csv is in the way"):
        check_writable_folder(tmp_path, overwrite=True, owned=owned)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_replaced_file_is_private_throughout_and_keeps_its_mode_and_group(tmp_path):
    fill(tmp_path, {"scan.nrrd": "old"})
    (path := tmp_path / "scan.nrrd").chmod(0o640)
    os.chown(path, -1, group := 54321 if os.getuid() == 0 else os.getgroups()[-1])
    with whole_file(path, overwrite=True) as partial:
        partial.write_text("new")
        assert mode(partial.parent) == 0o700
    assert (path.read_text(), mode(path), path.stat().st_gid) == ("new", 0o640, group)


def test_a_group_that_cannot_be_kept_loses_its_access(tmp_path, monkeypatch):
    fill(tmp_path, {"scan.nrrd": "old"})
    (path := tmp_path / "scan.nrrd").chmod(0o640)
    os.chown(path, -1, 54321 if os.getuid() == 0 else os.getgroups()[-1])
    if path.stat().st_gid == os.getgid():
        pytest.skip("This user has one group only.")

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    with whole_file(path, overwrite=True) as partial:
        partial.write_text("new")
    assert mode(path) == 0o600


def test_new_members_are_as_private_as_the_most_private_that_they_replace(tmp_path):
    fill(tmp_path, OLD)
    for name, bits in {"transform.h5": 0o640, "report.json": 0o644, "picture.png": 0o600}.items():
        (tmp_path / name).chmod(bits)
    with whole_folder(tmp_path, overwrite=True, owned=(*OWNED, "phases")) as staging:
        (staging / "phases").mkdir()
        fill(staging, {"transform.h5": "new", "report.json": "new", "phases/warped.nii.gz": "new"})
    names = "transform.h5", "report.json", "phases", "phases/warped.nii.gz"
    assert [mode(tmp_path / name) for name in names] == [0o640, 0o644, 0o700, 0o600]
