import signal
import subprocess
import sys
import tempfile

import pytest

from gaussiandir.io.atomic import whole_file
from gaussiandir.io.scratch import remove_abandoned, scratch_folder

WRITER = """
import sys, time
from gaussiandir.commands import console
from gaussiandir.io.atomic import whole_file, whole_folder
from gaussiandir.io.scratch import scratch_folder

console.set_up()
with whole_folder("result", overwrite=True, owned=["report.json"]) as staging:
    with whole_file("a.nii", overwrite=True) as file, scratch_folder("tmp") as temporary:
        for scan in (staging / "warped.nii", file, temporary / "copy.nii"):
            scan.write_text("a scan")
        print(flush=True)
        sys.stdin.read()
"""


def writing_in(folder, hangup=signal.SIG_DFL):
    (folder / "tmp").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    job = subprocess.Popen(
        [sys.executable, "-c", WRITER], cwd=folder, preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup), **pipes
    )
    job.stdout.readline()
    assert len(list(folder.rglob("*.nii"))) == 3
    return job


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGTERM])
def test_a_closed_terminal_leaves_nothing(tmp_path, stop):
    with writing_in(tmp_path) as job:
        job.send_signal(stop)
        job.send_signal(stop)
        job.wait()
    assert files(tmp_path) == []


def test_under_nohup_a_hangup_stops_nothing(tmp_path):
    with writing_in(tmp_path, signal.SIG_IGN) as job:
        job.send_signal(signal.SIGHUP)
    assert files(tmp_path) == ["a.nii", "result/warped.nii"]


@pytest.mark.parametrize("result_exists", [False, True])
def test_the_same_command_clears_what_a_killed_one_left(tmp_path, result_exists):
    if result_exists:
        (tmp_path / "result").mkdir()
    with writing_in(tmp_path) as job:
        job.kill()
    assert len(list(tmp_path.rglob("*.nii"))) == 3
    subprocess.run([sys.executable, "-c", WRITER], cwd=tmp_path, input=b"", check=True)
    assert files(tmp_path) == ["a.nii", "result/warped.nii"]


def test_work_under_way_in_another_process_stays(tmp_path):
    with writing_in(tmp_path):
        with whole_file(tmp_path / "b.csv", overwrite=False) as partial:
            partial.touch()
        remove_abandoned(tmp_path / "tmp")
        assert len(list(tmp_path.rglob("*.nii"))) == 3
    assert files(tmp_path) == ["a.nii", "b.csv", "result/warped.nii"]


def test_only_our_own_names_are_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in (".partial-0123456789ab-scan.nii.gz", ".previous-0123456789ab", ".partial-download", "partial"):
        (tmp_path / name).touch()
    with scratch_folder() as folder:
        assert folder.parent == tmp_path and folder.stat().st_mode & 0o077 == 0
    assert files(tmp_path) == [".partial-download", "partial"]
