"""A Dask cluster on this machine: the scheduler in this process, and workers that are its children.

Every user of the machine can reach a port, so each port asks for TLS credentials that are made for this cluster alone.

Dask's nanny is not used. It runs the user's script again in each worker, changes this process's environment, and
has the allocator hand back every large array at once, so that the next one is slow to get.
"""

import json
import logging
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Scheduler, Security, SpecCluster
from distributed.utils import silence_logging_cmgr

from gaussiandir.cluster import worker_process
from gaussiandir.cluster.client import Cluster
from gaussiandir.cluster.worker_process import LOOPBACK, WithoutHttp
from gaussiandir.errors import InputError
from gaussiandir.io.scratch import scratch_folder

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


class _Scheduler(WithoutHttp, Scheduler):
    pass


class LocalProcesses(Cluster):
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
            self._log = Path(self._scratch, "workers.log")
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
                cause = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise InputError(f"A worker could not start ({cause}). Use `workers=0` to work without them.")
            if process.returncode is not None:
                self._processes[place] = self._launch()
        return super()._running_workers()

    def _launch(self) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _SERVE, self._address, str(os.getpid()), self._scratch, *self._temporary],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for this process to act on.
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
