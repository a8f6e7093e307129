"""What runs inside a worker process."""

import asyncio
import json
import os
import pickle
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import dask
import psutil  # type: ignore[import-untyped]
from distributed import Security, Worker, get_worker

from gaussiandir.cluster.workers import unfit_worker
from gaussiandir.errors import InputError
from gaussiandir.io.scratch import remove_scratch
from gaussiandir.version import __version__

LOOPBACK = "127.0.0.1"
_USABLE_MEMORY = 0.7  # Dask pauses a worker at 0.8 of its limit.
_WATCH_SECONDS = 0.2
_MAKING_GATE = threading.Lock()


def installed_version() -> str:
    return __version__


def can_write(folder: Path, probe: str) -> bool:
    return os.access(folder, os.W_OK) and os.access(folder / probe, os.F_OK)


def tasks_at_once(threads: int, memory_limit: int | None, task_memory: int) -> int:
    return max(1, min(threads, int(_USABLE_MEMORY * (memory_limit or 0) / max(task_memory, 1))))


def run_task(task: bytes, item: bytes, memory: int, mark: Path | None, version: str) -> Any:
    """Dask may hand a task to a worker that has only just joined, so each task checks its worker."""
    worker = get_worker()
    if version != __version__:
        raise InputError(f"The worker {worker.address} has gaussiandir {__version__}. Install {version} there.")

    def check_folder() -> None:
        if mark is not None and not can_write(mark.parent, mark.name):
            raise unfit_worker(worker.address, f"cannot see or write in {mark.parent}")

    with _MAKING_GATE:
        gate = _gate(tasks_at_once(worker.state.nthreads, worker.memory_manager.memory_limit, memory))
    with gate:
        check_folder()
        try:
            return pickle.loads(task)(pickle.loads(item))
        finally:
            check_folder()


@cache
def _gate(width: int) -> threading.Semaphore:
    return threading.Semaphore(width)


class WithoutHttp:
    """For a scheduler or a worker. Dask opens a web server for each, which asks for no credentials."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class _Worker(WithoutHttp, Worker):
    pass


def local_security(cert: str, key: str) -> Security:
    """One self-signed certificate is the authority, and the identity of every process."""
    roles = "client", "scheduler", "worker"
    own = {f"tls_{role}_{part}": text for role in roles for part, text in (("cert", cert), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=cert, **own)


def serve(scheduler: str, parent: str, scratch: str, *temporary: str) -> NoReturn:
    """Be a worker of the local cluster while the process `parent` lives, and then delete the folders.

    The certificate and the key come on standard input, which no other user can read.
    """
    watch = threading.Thread(target=_end_with, args=(int(parent), [scratch, *temporary]), daemon=True)
    watch.start()
    tempfile.tempdir = scratch  # A worker is ended by a kill, so it cannot clear up after a task.
    dask.config.set({"distributed.worker.http.routes": [], "distributed.worker.profile.enabled": False})
    dask.config.set({"distributed.worker.use-file-locking": False})  # Windows could not delete the open lock file.
    try:
        asyncio.run(_work(scheduler, scratch, local_security(*json.load(sys.stdin))))
    finally:
        watch.join(5 * _WATCH_SECONDS)  # The scheduler goes with the parent, and that may be noticed first.
    os._exit(0)


async def _work(scheduler: str, scratch: str, security: Security) -> None:
    # Without a memory limit: Dask cannot spill a task's own arrays, so it would pause the worker for ever.
    worker = await _Worker(
        scheduler, nthreads=1, memory_limit=0, host=LOOPBACK, protocol="tls", security=security, local_directory=scratch
    )
    await worker.finished()


def _end_with(parent: int, folders: list[str]) -> NoReturn:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    for folder in folders * 3:  # A task may still be writing there.
        remove_scratch(folder)
    os._exit(0)
