"""What runs inside a worker process."""

import asyncio
import os
import pickle
import shutil
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import dask
import psutil  # type: ignore[import-untyped]
from distributed import Worker, get_worker

from gaussiandir.version import __version__

LOOPBACK = "127.0.0.1"
_USABLE_MEMORY = 0.7  # Dask pauses a worker at 0.8 of its limit.
_MAKING_GATE = threading.Lock()


def installed_version() -> str:
    return __version__


def can_write(folder: Path, probe: str) -> bool:
    return os.access(folder, os.W_OK) and (folder / probe).exists()


def tasks_at_once(threads: int, memory_limit: int | None, task_memory: int) -> int:
    return max(1, min(threads, int(_USABLE_MEMORY * (memory_limit or 0) / max(task_memory, 1))))


def run_task(task: bytes, item: bytes, memory: int) -> Any:
    worker = get_worker()
    with _MAKING_GATE:
        gate = _gate(tasks_at_once(worker.state.nthreads, worker.memory_manager.memory_limit, memory))
    with gate:
        return pickle.loads(task)(pickle.loads(item))


@cache
def _gate(width: int) -> threading.Semaphore:
    return threading.Semaphore(width)


def serve(scheduler: str, scratch: str, parent: str) -> NoReturn:
    """Be a worker of the local cluster, for as long as the process `parent` lives."""
    threading.Thread(target=_end_with, args=(int(parent), scratch), daemon=True).start()
    dask.config.set({"distributed.worker.http.routes": [], "distributed.worker.profile.enabled": False})
    asyncio.run(_work(scheduler, scratch))
    os._exit(0)


async def _work(scheduler: str, scratch: str) -> None:
    # Without a memory limit: Dask cannot spill a task's own arrays, so it would pause the worker for ever.
    worker = await Worker(
        scheduler, nthreads=1, memory_limit=0, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:0", local_directory=scratch
    )
    await worker.finished()


def _end_with(parent: int, scratch: str) -> NoReturn:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)
