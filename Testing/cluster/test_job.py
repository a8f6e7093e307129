import errno
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from stack_support import noise
from support import oblique_grid

from gaussiandir import Cancelled, InputError
from gaussiandir.cluster.job import held_bytes, open_job
from gaussiandir.cluster.workers import Workers
from gaussiandir.geometry.blocks import boxes
from gaussiandir.io.images.ome_zarr import scratch_volume
from gaussiandir.progress import Progress

RECIPE = {"fixed": "abc", "shape": (1, 2)}


def run(out, calls, recipe=RECIPE, items=range(5), stop_after=None, fractions=None):
    def task(item):
        calls.append(item)
        return {item: (item, item / 3)}

    progress = Progress(
        None if fractions is None else lambda fraction, _: fractions.append(fraction), lambda: len(calls) == stop_after
    )
    with open_job(out, recipe, Workers()) as job:
        first = job.once("first", lambda: calls.append("first") or (1, 2))
        return first, job.run("tiles", task, items, progress), job.resumed


def interrupted(out):
    with pytest.raises(Cancelled):
        run(out, [], stop_after=3)


def test_a_resumed_job_does_only_what_is_left_and_gives_the_same(tmp_path):
    expected = [1, 2], [{str(item): [item, item / 3]} for item in range(5)]
    assert run(tmp_path / "fresh", []) == (*expected, 0)
    interrupted(tmp_path / "out")
    calls, fractions = [], []
    assert run(tmp_path / "out", calls, fractions=fractions) == (*expected, 3)
    assert calls == [2, 3, 4]
    assert fractions == [0.4, 0.6, 0.8, 1]
    assert not list(tmp_path.rglob(".unfinished"))


@pytest.mark.parametrize("cut", [1, 9])
def test_a_torn_record_costs_one_task(tmp_path, cut):
    interrupted(tmp_path)
    records = tmp_path / ".unfinished" / "finished.jsonl"
    records.write_bytes(records.read_bytes()[:-cut])
    calls = []
    with pytest.raises(Cancelled):
        run(tmp_path, calls, stop_after=2)
    run(tmp_path, calls)
    assert calls == [1, 2, 3, 4]


VOXELS = noise((24, 8, 8))
SLABS = boxes(VOXELS.shape, 8)
DAMAGES = {
    "truncated": lambda file: os.truncate(file, file.stat().st_size // 2),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "zeroed inside": lambda file: file.write_bytes(file.read_bytes()[:-60] + bytes(40) + file.read_bytes()[-20:]),
    "missing": lambda file: file.unlink(),
}


def copy_and_double(out, calls, then):
    with open_job(out, RECIPE, Workers()) as job:
        first, second = (scratch_volume(job.folder / name, oblique_grid(VOXELS.shape), "u2", chunk=8) for name in "ab")

        def copy(slab):
            calls.append(f"copy {SLABS.index(slab)}")
            first.write(slab, VOXELS[slab])

        def double(slab):
            calls.append(f"double {SLABS.index(slab)}")
            second.write(slab, 2 * first.read(slab).array)

        job.run("copy", copy, SLABS, Progress())
        job.run("double", double, SLABS, Progress())
        return then(second)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(
    ("file", "redone"),
    [("b/1/0/0", ["double 1"]), ("a/1/0/0", ["copy 1", "double 0", "double 1", "double 2"]), ("b/.zarray", [])],
)
def test_what_a_power_cut_damaged_is_made_again(tmp_path, damage, file, redone):
    copy_and_double(tmp_path / "whole", [], lambda _: shutil.copytree(tmp_path / "whole", tmp_path, dirs_exist_ok=True))
    DAMAGES[damage](tmp_path / ".unfinished" / file)
    calls = []
    np.testing.assert_array_equal(copy_and_double(tmp_path, calls, lambda volume: volume.read().array), 2 * VOXELS)
    assert calls == redone


def test_a_stopped_job_keeps_only_what_it_can_resume_from(tmp_path):
    def copy_unrecorded_and_stop(volume):
        scratch_volume(tmp_path / ".unfinished/c", volume.grid, "u2", chunk=8).write(SLABS[0], VOXELS[SLABS[0]])
        raise Cancelled

    with pytest.raises(Cancelled):
        copy_and_double(tmp_path, [], copy_unrecorded_and_stop)
    assert sorted(chunk.parts[-4] for chunk in tmp_path.glob(".unfinished/*/*/0/0")) == [*"aaabbb"]


def test_another_result_clears_stopped_work_but_not_running_work(tmp_path, registered):
    interrupted(tmp_path / "stopped")
    registered.save(tmp_path / "stopped")
    assert not (tmp_path / "stopped/.unfinished").exists()
    with open_job(tmp_path / "running", RECIPE, Workers()) as job:
        registered.save(tmp_path / "running")
        assert (job.folder / "job.json").exists()


def test_a_users_folder_of_the_same_name_is_never_emptied(tmp_path, registered):
    (mine := tmp_path / ".unfinished/chapter.txt").parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        run(tmp_path, [])
    registered.save(tmp_path)
    assert mine.read_text() == "mine"


def test_a_chunk_that_is_lost_during_the_job_is_not_read_as_zeros(tmp_path):
    with pytest.raises(InputError, match="was deleted"):
        copy_and_double(tmp_path, [], lambda volume: (tmp_path / ".unfinished/b/2/0/0").unlink() or volume.read())


def test_a_task_that_outlives_its_job_cannot_write_in_the_next(tmp_path):
    class Unstoppable(Workers):
        def as_completed(self, task, items, progress):
            strays.append(lambda: task(items[0]))
            raise Cancelled

    def opened(job):
        return scratch_volume(job.folder / "a", oblique_grid(VOXELS.shape), "u2", chunk=8)

    strays = []
    with pytest.raises(Cancelled), open_job(tmp_path, RECIPE, Unstoppable()) as job:
        old = opened(job)
        job.run("copy", lambda slab: old.write(slab, VOXELS[slab] + 1), SLABS, Progress())
    with open_job(tmp_path, {}, Workers()) as job:
        opened(job).write(SLABS[0], VOXELS[SLABS[0]])
        with pytest.raises(InputError):
            strays[0]()
        np.testing.assert_array_equal(opened(job).read(SLABS[0]).array, VOXELS[SLABS[0]])


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_the_work_is_open_only_to_a_users_own_cluster(tmp_path):
    interrupted(tmp_path)
    assert (tmp_path / ".unfinished").stat().st_mode & 0o777 == 0o700
    (tmp_path / "usual").mkdir()
    with open_job(tmp_path, RECIPE, Workers(are_local=False)) as job:
        assert job.folder.stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_another_recipe_discards_the_work(tmp_path):
    interrupted(tmp_path)
    assert json.loads((tmp_path / ".unfinished" / "job.json").read_text())["format"] == 2
    before = held_bytes(tmp_path)
    (tmp_path / ".unfinished" / "field").mkdir()
    (tmp_path / ".unfinished" / "field" / "0").write_bytes(bytes(5000))
    assert held_bytes(tmp_path) == before + 5000
    with open_job(tmp_path, RECIPE | {"fixed": "other"}, Workers()) as job:
        assert not (job.folder / "field").exists()
        assert job.once("first", lambda: "again") == "again"
    assert held_bytes(tmp_path) == 0


def test_the_record_of_one_item_does_not_stand_for_another(tmp_path):
    interrupted(tmp_path)
    calls = []
    run(tmp_path, calls, items=[0, 7])
    assert calls == [7]


def test_a_job_that_finished_nothing_leaves_nothing(tmp_path):
    def fill_the_disk(_):
        (job.folder / "half").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(InputError, match="No space left"), open_job(tmp_path / "new" / "out", RECIPE, Workers()) as job:
        job.run("tiles", fill_the_disk, [1], Progress())
    assert list(tmp_path.iterdir()) == []


def test_a_second_job_in_the_folder_is_refused_and_harms_nothing(tmp_path):
    with open_job(tmp_path, RECIPE, Workers()) as job:
        (job.folder / "work").write_text("kept")
        with pytest.raises(InputError, match="Another job is working"):
            run(tmp_path, [], recipe={})
        assert (job.folder / "work").read_text() == "kept"


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="Cannot write"):
        run(tmp_path / "out", [])


# As users write them, with no guard for __main__.
SCRIPT = """
import json, os, sys, tempfile, time
from pathlib import Path

def watch(event, arguments):
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        print("Not loopback:", arguments[1], flush=True)
        os._exit(1)

sys.addaudithook(watch)

from gaussiandir.progress import Progress
from gaussiandir.cluster.workers import open_workers
from gaussiandir.cluster.job import open_job

count = int(sys.argv[1])

def square(item):
    Path("ran", f"{item} {os.getpid()}").touch()
    if count:
        tempfile.mkstemp(".nii")
    time.sleep(600 if count and item >= 3 else 0)
    return item * item

local = open_workers(scheduler=None, count=count, threads=1, memory=2**28, temporary=Path("staged"))
with local as workers, open_job("out", {}, workers) as job:
    print(json.dumps([job.run("squares", square, range(6), Progress()), job.resumed, "dask" in sys.modules]))
"""


def test_a_killed_job_takes_its_workers_with_it_and_resumes(tmp_path):
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def ran():
        return sorted(int(file.name.split()[0]) for file in (tmp_path / "ran").iterdir())

    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "ran").mkdir()
    (tmp_path / "scratch").mkdir()
    (tmp_path / "staged/result").mkdir(parents=True)
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path / "scratch")}, "text": True}
    with subprocess.Popen([sys.executable, "script.py", "2"], stderr=subprocess.PIPE, **options) as first:
        try:
            wait_for(lambda: len(ran()) == 5 or first.poll() is not None)
            workers = psutil.Process(first.pid).children(recursive=True)
        finally:
            first.kill()
        wait_for(lambda: not any(map(is_alive, workers)))
        assert len(workers) == 2
        assert first.stderr.read() == ""
    assert list((tmp_path / "scratch").iterdir()) == []

    second = subprocess.check_output([sys.executable, "script.py", "0"], **options)
    assert json.loads(second) == [[0, 1, 4, 9, 16, 25], 3, False]
    assert ran() == [0, 1, 2, 3, 3, 4, 4, 5]
    assert {path.name for path in tmp_path.iterdir()} <= {"script.py", "ran", "scratch", "out"}
