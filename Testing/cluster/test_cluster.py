import asyncio
import errno
import os
import signal
import socket
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from cluster_support import users_cluster
from distributed import Security, rpc

from gaussiandir import Cancelled, InputError
from gaussiandir.cluster import client
from gaussiandir.cluster.job import open_job
from gaussiandir.cluster.workers import Scheduler, open_workers
from gaussiandir.progress import Progress


def local(count):
    return open_workers(scheduler=None, count=count, threads=3, memory=2**28)


def at(address, memory=2**28):
    return open_workers(scheduler=Scheduler(address), count=0, threads=1, memory=memory)


def mapped(workers, task, items):
    return [result for _, result in sorted(workers.as_completed(task, items, Progress()))]


def children():
    return set(psutil.Process().children(recursive=True))


def listening(processes):
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


def test_two_local_workers_keep_to_loopback_and_outlive_a_kill(tmp_path):
    def meet(_):
        (tmp_path / f"{os.getpid()}.pid").touch()
        for _ in range(2000):
            time.sleep(0.05 * (len(list(tmp_path.glob("*.pid"))) < 2))
        return os.getpid(), os.environ["OMP_NUM_THREADS"], os.environ["NUMBA_NUM_THREADS"]

    def square(item):
        with (tmp_path / "ran").open("a") as ran:
            ran.write(str(item))
        if item == 2 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item * item

    environment, others, ports = dict(os.environ), children(), listening([psutil.Process()])
    with local(2) as workers, open_job(tmp_path / "out", {}, workers) as job:
        assert children() == others
        met = job.run("meet", meet, range(2), Progress())
        assert sorted(met) == sorted([child.pid, "3", "3"] for child in children() - others)
        opened = listening([psutil.Process(), *(children() - others)]) - ports
        assert len(opened) == 3  # One each, and so no web server.
        assert {address.ip for address in opened} == {"127.0.0.1"}
        # After a kill they delete their scratch folder, which Windows would refuse if a file in it were open.
        assert [file for child in children() - others for file in child.open_files() if ".partial-" in file.path] == []
        assert job.run("squares", square, range(6), Progress()) == [0, 1, 4, 9, 16, 25]
        assert (tmp_path / "ran").read_text().count("2") >= 2
        workers.close()
        assert children() == others
    assert dict(os.environ) == environment
    assert listening([psutil.Process()]) == ports


def test_the_local_cluster_serves_no_client_without_its_credentials(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    others, ports = children(), listening([psutil.Process()])
    with local(1) as workers:
        assert mapped(workers, abs, [-1]) == [1]
        (worker,), own = children() - others, workers._cluster.client.security
        stranger = Security.temporary()
        stranger.tls_ca_file = own.tls_ca_file
        opened = listening([psutil.Process(), worker]) - ports
        assert len(opened) == 2
        for ip, port in opened:
            assert answers(f"tls://{ip}:{port}", own)
            assert not answers(f"tls://{ip}:{port}", stranger)
            assert not answers(f"tcp://{ip}:{port}", Security())
        shown = [*worker.cmdline(), *worker.environ().values()]
        shown += [file.read_text(errors="replace") for file in tmp_path.rglob("*") if file.is_file()]
        assert own.tls_worker_key.splitlines()[2] not in "".join(shown)
    assert list(tmp_path.iterdir()) == []


def answers(address, security):
    async def ask():
        async with rpc(address, connection_args=security.get_connection_args("client"), timeout=0.5) as server:
            return await server.identity()

    try:
        return bool(asyncio.run(ask()))
    except OSError:
        return False


def test_a_task_that_kills_every_worker_is_given_up(monkeypatch):
    monkeypatch.setitem(client._CONFIG, "distributed.scheduler.allowed-failures", 1)
    with local(1) as workers, pytest.raises(InputError, match="killed every worker"):
        mapped(workers, lambda _: os.kill(os.getpid(), signal.SIGKILL), [1])


def test_cancelling_ends_a_running_task(tmp_path):
    others, started = children(), tmp_path / "started"
    with local(1) as workers:
        with pytest.raises(Cancelled):
            list(
                workers.as_completed(lambda _: (started.touch(), time.sleep(3600)), [1], Progress(None, started.exists))
            )
        assert children() == others


def test_a_worker_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setattr(client, "_SERVE", client._SERVE.replace("from gaussiandir", "from absent"))
    with local(1) as workers, pytest.raises(InputError, match=r"could not start .*absent"):
        mapped(workers, abs, [1])


@pytest.fixture(scope="module")
def cluster():
    with users_cluster(1) as running:
        yield running


@pytest.mark.parametrize(("share", "most"), [(2, 1), (0.3, 2), (0.01, 4)])
def test_a_users_worker_runs_as_many_tasks_as_fit_its_memory(cluster, tmp_path, share, most):
    def count_company(item):
        (tmp_path / str(item)).touch()
        time.sleep(0.1)
        company = len(list(tmp_path.iterdir()))
        (tmp_path / str(item)).unlink()
        return company

    memory = int(share * cluster.workers[0].memory_manager.memory_limit)
    with at(cluster.scheduler_address.removeprefix("tcp://"), memory) as workers:
        assert max(mapped(workers, count_company, range(5))) <= most
        assert workers._cluster.admit(None, lambda: None) == most


def test_failures_inside_tasks_arrive_as_themselves(cluster, tmp_path):
    def fail(error):
        raise error

    with at(cluster.scheduler_address) as workers:
        with pytest.raises(InputError, match=r"^Slice 7 is damaged\.$"):
            mapped(workers, fail, [InputError("Slice 7 is damaged.")])
        with pytest.raises(MemoryError):
            mapped(workers, np.empty, [2**57])
        with pytest.raises(TimeoutError, match="slow disk"):
            mapped(workers, fail, [TimeoutError("slow disk")])
        with pytest.raises(InputError, match="No space left"), open_job(tmp_path, {}, workers) as job:
            job.run("tiles", fail, [OSError(errno.ENOSPC, "No space left on device")], Progress())


def without_the_package():
    raise ModuleNotFoundError("No module named 'gaussiandir'")


@pytest.mark.parametrize(
    ("name", "stand_in", "message"),
    [
        ("installed_version", lambda: "0.0.1", "has gaussiandir 0.0.1"),
        ("installed_version", without_the_package, "lacks gaussiandir"),
        ("can_write", lambda folder, probe: (Path("elsewhere") / probe).exists(), "cannot see or write"),
    ],
)
def test_unfit_workers_are_refused_before_any_work(cluster, tmp_path, monkeypatch, name, stand_in, message):
    monkeypatch.setattr(client, name, stand_in)
    with at(cluster.scheduler_address) as workers, pytest.raises(InputError, match=message):
        open_job(tmp_path / "out", {}, workers).__enter__()
    assert list(tmp_path.iterdir()) == []


def test_a_worker_that_gets_a_task_before_it_is_admitted_checks_itself(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(client.UsersCluster, "_check", lambda *_: None)
    with at(cluster.scheduler_address) as workers:
        workers.share(tmp_path).unlink()
        with pytest.raises(InputError, match=r"worker .* cannot see or write"):
            mapped(workers, lambda _: (tmp_path / "ran").touch(), [1])
        assert not (tmp_path / "ran").exists()
        monkeypatch.setattr(client, "__version__", "99")
        with pytest.raises(InputError, match=r"worker .* Install 99"):
            mapped(workers, abs, [1])


def test_a_scheduler_without_workers_and_one_that_goes_away(monkeypatch):
    monkeypatch.setattr(client, "WORKER_WAIT_SECONDS", 0.1)
    with users_cluster(0) as empty, at(empty.scheduler_address) as workers:
        with pytest.raises(InputError, match="no running worker"):
            mapped(workers, abs, [1])
        monkeypatch.setattr(client, "WORKER_WAIT_SECONDS", 100)
        workers.start()
        empty.close()
        with pytest.raises(InputError, match="was lost"):
            mapped(workers, abs, [1])


@pytest.mark.parametrize("silent", [False, True])
def test_a_scheduler_that_does_not_answer(monkeypatch, silent):
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if silent:
            port.listen()
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            at(f"tcp://127.0.0.1:{port.getsockname()[1]}").__enter__()


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port", "tcp://:1", "127.0.0.1:99999", "ftp://[::1"])
def test_a_malformed_address(address):
    with pytest.raises(InputError, match="not the address"):
        at(address).__enter__()
