import logging
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from cohort_support import BRIEF_FLAGS, did, row, statuses
from distributed import LocalCluster

import gaussiandir
from gaussiandir.cohort import run, task
from gaussiandir.cohort import run as cohort_run


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_after_a_kill_the_finished_pairs_are_kept_and_the_others_completed(study):
    names = [f"{stem}{copy}" for copy in range(3) for stem in "abc"]
    study.lists(*(row(name[0], name) for name in names))
    command = [sys.executable, "-m", "gaussiandir", "cohort", study.manifest, "--out", study.out, "--workers=1"]
    with subprocess.Popen([*command, "--quiet", *BRIEF_FLAGS]) as process:
        while not (study.out / names[1]).exists():
            assert process.poll() is None
            time.sleep(0.01)
        (worker,) = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    finished = {name: study.written_at(name) for name in names if (study.out / name).exists()}
    assert len(finished) < len(names)
    assert did(study.run()) == {"kept": len(finished), "registered": len(names) - len(finished)}
    assert {name: study.written_at(name) for name in finished} == finished
    assert all(study.error(name, like=name[0]) < 1 for name in names)
    for _ in range(600):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("The worker outlived its run.")


def test_a_users_cluster_does_the_work_within_its_threads(study):
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    quiet = {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.CRITICAL}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **on_loopback, **quiet
    ) as cluster:
        assert did(study.run(workers=None, scheduler=cluster.scheduler_address)) == {"registered": 2}
        (worker,) = cluster.workers.values()
        assert (worker.state.executed_count, worker.status.name) == (3, "running")  # the check and two pairs
    assert study.error("a") < 1 and study.error("b") < 1
    assert gaussiandir.load(study.out / "a").report["threads"] == 1


@pytest.mark.slow
def test_a_pair_that_kills_its_worker_costs_only_itself(study, monkeypatch):
    class Deadly(task.Task):
        def __call__(self, pair):
            if pair.inputs["fixed"].name.startswith("b"):
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(pair)

    monkeypatch.setattr(run, "Task", Deadly)
    result = study.lists(row("a"), row("b"), row("c")).run(workers=None)
    assert statuses(result) == ["ok", "error", "ok"]
    assert "crashed its worker" in result["pairs"][1]["message"]


def test_a_pair_that_runs_out_of_memory_once_is_tried_again_alone(study, monkeypatch):
    def short_at_first(*arguments, **options):
        monkeypatch.undo()
        raise MemoryError

    monkeypatch.setattr(task, "register", short_at_first)
    assert statuses(study.run()) == ["ok", "ok"]
    assert study.written_at("a") > study.written_at("b")


def test_the_summary_follows_a_long_run(study, monkeypatch):
    seen = set()
    monkeypatch.setattr(cohort_run, "_REFRESH_SECONDS", 0)
    study.run(progress=lambda fraction, _: fraction and seen.add(tuple(line["status"] for line in study.table())))
    assert seen == {("ok", "pending"), ("ok", "ok")}
