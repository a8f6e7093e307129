"""Feeding tasks to a Dask scheduler, the user's or one on this machine, and explaining what goes wrong with it."""

import asyncio
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask
import distributed
from distributed import Client, Future, KilledWorker, Security, SpecCluster, rpc
from distributed.comm.core import FatalCommClosedError
from distributed.utils import silence_logging_cmgr

from gaussiandir.cluster import worker_process
from gaussiandir.cluster.worker_process import (
    LOOPBACK,
    WithoutHttp,
    can_write,
    installed_version,
    run_task,
    tasks_at_once,
)
from gaussiandir.cluster.workers import TLS_OPTIONS, Scheduler, unfit_worker
from gaussiandir.errors import InputError
from gaussiandir.io.scratch import scratch_folder
from gaussiandir.version import __version__

CONNECT_SECONDS = 5.0
WORKER_WAIT_SECONDS = 120.0
_POLL_SECONDS = 0.2
_THREAD_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"
_COULD_NOT_START = 70
_SERVE = f"""
import os, sys
try:
    from {worker_process.__name__} import serve
    serve(*sys.argv[1:])
except Exception as error:
    print(repr(error), flush=True)
    os._exit({_COULD_NOT_START})
"""
# A long kernel may keep a healthy worker from answering, and a dead one shows by its closed socket.
_CONFIG = {
    "distributed.scheduler.allowed-failures": 2,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": None,
}


class Cluster:
    def __init__(self, client: Client, memory: int) -> None:
        self.client, self._memory = client, memory
        self._admitted: set[tuple[str, Path | None]] = set()

    def close(self) -> None:
        with silence_logging_cmgr(logging.CRITICAL):  # Ending an attempt to reconnect logs a traceback.
            self.client.close()

    def run(
        self,
        task: Callable[[Any], Any],
        items: Sequence[Any],
        mark: Path | None,
        poll: Callable[[], None],
        may_die: bool,
    ) -> Iterator[tuple[int, Any]]:
        pickled_task, waiting = cloudpickle.dumps(task), enumerate(items)
        running: dict[Future, int] = {}
        news = threading.Event()
        while True:
            room = max(self.admit(mark, poll) - len(running), 0)
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}), self._talking():
                for index, item in islice(waiting, room):
                    # As bytes, so that Dask does not look inside for keys and tasks of its own.
                    future = self.client.submit(
                        run_task, pickled_task, cloudpickle.dumps(item), self._memory, mark, __version__, pure=False
                    )
                    future.add_done_callback(lambda _: news.set())
                    running[future] = index
            if not running:
                return
            news.wait(_POLL_SECONDS)
            news.clear()
            # Failures come last, so that what did finish is not lost.
            for future in sorted(filter(Future.done, running), key=lambda future: future.status != "finished"):
                try:
                    result = _result(future, may_die)
                except TimeoutError:
                    if future.status == "error":
                        raise
                else:
                    yield running.pop(future), result

    def admit(self, mark: Path | None, poll: Callable[[], None]) -> int:
        """Wait for a worker, check those that are new, and say how many tasks they can run at once."""
        deadline = time.monotonic() + WORKER_WAIT_SECONDS
        poll()
        while not (workers := self._running_workers()):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The Dask scheduler had no running worker for {WORKER_WAIT_SECONDS:.0f} seconds. "
                    "Start workers with `dask worker ADDRESS`, or give more memory to those that have paused."
                )
            time.sleep(_POLL_SECONDS)
            poll()
        if new := [address for address in workers if (address, mark) not in self._admitted]:
            self._check(new, mark)
            self._admitted.update((address, mark) for address in new)
        return sum(tasks_at_once(each["nthreads"], each["memory_limit"], self._memory) for each in workers.values())

    def _running_workers(self) -> dict[str, Any]:
        with self._talking():
            workers = self.client.scheduler_info(n_workers=-1).get("workers", {})
        return {address: worker for address, worker in workers.items() if worker["status"] == "running"}

    def _check(self, addresses: list[str], mark: Path | None) -> None:
        """Refuse workers that are not fit for the job."""

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            if self.client.status != "running":
                raise _connection_lost()
            yield
        except (OSError, CancelledError) as error:
            raise _connection_lost() from error


class UsersCluster(Cluster):
    def __init__(self, scheduler: Scheduler, memory: int) -> None:
        super().__init__(_connect(*scheduler.resolved()), memory)

    def _check(self, addresses: list[str], mark: Path | None) -> None:
        with self._talking():
            versions = self.client.run(installed_version, workers=addresses, on_error="return")
            try:
                versions["scheduler"] = self.client.run_on_scheduler(installed_version)
            except ImportError as error:
                versions["scheduler"] = error
        for name, version in versions.items():
            # A worker that has just died is no reason to stop.
            if version != __version__ and not isinstance(version, OSError):
                found = f"has gaussiandir {version}" if isinstance(version, str) else f"lacks gaussiandir ({version})"
                raise InputError(
                    f"The cluster's {'scheduler' if name == 'scheduler' else f'worker {name}'} {found}. Install "
                    f"GaussianDIR {__version__} and its extras for the scheduler and every worker, and restart them."
                )
        if mark is not None:
            with self._talking():
                seen = self.client.run(can_write, mark.parent, mark.name, workers=addresses, on_error="return")
            if blind := [address for address, answer in seen.items() if answer is False]:
                raise unfit_worker(blind[0], f"cannot see or write in {mark.parent}")


def _connect(address: str, security: Security) -> Client:
    async def greet() -> None:
        async with rpc(address, connection_args=security.get_connection_args("client")) as scheduler:
            await asyncio.wait_for(scheduler.ncores(), CONNECT_SECONDS)

    try:
        # A client would wait for ever on a port that is open but silent. A notebook's own thread cannot run a loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, greet()).result()
        return Client(address, timeout=CONNECT_SECONDS, security=security, set_as_default=False)
    except Exception as error:  # Some other kind of server can cause any error.
        # A scheduler that refuses a client only hangs up.
        cause = "the TLS handshake failed" if isinstance(error, FatalCommClosedError) else str(error) or "timed out"
        doubt = "that it takes these TLS credentials" if address.startswith("tls") else "whether it needs TLS"
        raise InputError(
            f"No Dask scheduler answers at {address} ({cause}). Check the address, and {doubt} ({TLS_OPTIONS}), "
            "or leave out `scheduler` to work on this machine."
        ) from error


def _result(future: Future, may_die: bool) -> Any:
    """Raises TimeoutError if the result has just died with its worker, and is being made again."""
    try:
        return future.result(timeout=CONNECT_SECONDS)
    except KilledWorker as error:
        if may_die:
            return None
        raise InputError(
            "One task killed every worker that tried it, most likely by running out of memory. "
            "Lower `memory`, or close other programs, and run again."
        ) from error
    except CancelledError as error:
        raise _connection_lost() from error


def _connection_lost() -> InputError:
    return InputError(
        "The connection to the Dask scheduler was lost. Run again when it is back: finished work is kept."
    )


class _Scheduler(WithoutHttp, distributed.Scheduler):
    pass


class LocalProcesses(Cluster):
    """A scheduler in this process, and workers that are its children.

    Every user of the machine can reach a port, so each asks for TLS credentials that are made for this cluster alone.

    Dask's nanny is not used. It runs the user's script again in each worker, changes this process's environment, and
    has the allocator hand back every large array at once, so that the next one is slow to get.
    """

    def __init__(self, count: int, threads: int, memory: int, retry: bool, temporary: Path | None) -> None:
        self._temporary = [] if temporary is None else [str(temporary)]
        self._environment = {
            **os.environ,
            **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
            "OPENBLAS_NUM_THREADS": "1",  # Its idle threads would spin against the kernels'.
            "THP_MEM_ALLOC_ENABLE": "1",  # torch's large temporaries then take far fewer page faults.
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        }
        self._processes: list[subprocess.Popen[bytes]] = []
        with ExitStack() as opened:
            self._scratch = str(opened.enter_context(scratch_folder()))
            # Not in the scratch folder, which the workers delete after a kill: Windows deletes no open file.
            self._log = opened.enter_context(tempfile.TemporaryFile("a+b"))
            # The scheduler's own silence ends too soon: it may yet log a traceback about a worker that was killed.
            opened.enter_context(silence_logging_cmgr(logging.CRITICAL))
            security = Security.temporary()
            self._credentials = json.dumps([security.tls_worker_cert, security.tls_worker_key]).encode()
            listening = {"protocol": "tls", "host": LOOPBACK, "port": 0, "security": security, "dashboard": False}
            with dask.config.set(_CONFIG if retry else _CONFIG | {"distributed.scheduler.allowed-failures": 0}):
                scheduler = SpecCluster(
                    scheduler={"cls": _Scheduler, "options": listening | {"local_directory": self._scratch}},
                    security=security,
                    silence_logs=logging.CRITICAL,
                )
            self._address = opened.enter_context(scheduler).scheduler_address
            opened.callback(self._kill)
            self._processes.extend(self._launch() for _ in range(count))
            super().__init__(Client(self._address, security=security, set_as_default=False), memory)
            opened.callback(self.client.close)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def _running_workers(self) -> dict[str, Any]:
        for place, process in enumerate(self._processes):
            if process.poll() == _COULD_NOT_START:
                self._log.seek(0)
                cause = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise InputError(f"A worker could not start ({cause}). Use `workers=0` to work without them.")
            if process.returncode is not None:
                self._processes[place] = self._launch()
        return super()._running_workers()

    def _launch(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, self._address, str(os.getpid()), self._scratch, *self._temporary],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for this process to act on.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # The same, on Windows.
        )
        assert process.stdin is not None
        with suppress(OSError), process.stdin:  # If it has died already, its exit status will say so.
            process.stdin.write(self._credentials)
        return process

    def _kill(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.wait()
