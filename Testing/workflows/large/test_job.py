import errno
import json
import os
import subprocess
import sys
import time

import psutil
import pytest

from gaussiandir import Cancelled, InputError
from gaussiandir.progress import Progress
from gaussiandir.workflows.large.cluster import Workers
from gaussiandir.workflows.large.job import held_bytes, open_job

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


def test_another_recipe_discards_the_work(tmp_path):
    interrupted(tmp_path)
    assert json.loads((tmp_path / ".unfinished" / "job.json").read_text())["format"] == 1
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
import json, os, sys, time
from pathlib import Path

def watch(event, arguments):
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        print("Not loopback:", arguments[1], flush=True)
        os._exit(1)

sys.addaudithook(watch)

from gaussiandir.progress import Progress
from gaussiandir.workflows.large.cluster import open_workers
from gaussiandir.workflows.large.job import open_job

count = int(sys.argv[1])

def square(item):
    Path("ran", f"{item} {os.getpid()}").touch()
    time.sleep(600 if count and item >= 3 else 0)
    return item * item

with open_workers(scheduler=None, count=count, threads=1, memory=2**28) as workers, open_job("out", {}, workers) as job:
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
