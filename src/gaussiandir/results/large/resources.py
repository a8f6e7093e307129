"""What a streamed warp may use, and how its work is fitted into that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gaussiandir.cluster.budget import in_units, parse_memory
from gaussiandir.cluster.workers import CredentialFile, Scheduler, Workers, chosen_scheduler, open_workers
from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.errors import InputError
from gaussiandir.settings import Definition

_WORKERS, _THREADS = Definition(int, None, "", limits=(0, 256)), Definition(int, None, "", limits=(1, 1024))
_USUAL_MEMORY = 4 << 30
# A process with its libraries loaded, and a task: a slab to copy, or a tile with its nodes and its part of the image.
_PROCESS_BYTES, _TASK_BYTES = 300 << 20, 400 << 20
_WORTH_A_CLUSTER_VOXELS = 500_000_000  # With fewer, starting the workers costs much of what they save.
# The kernels and Zarr have threads of their own; this lets one box be read while another is computed.
_MOST_AT_ONCE = 2


@dataclass(frozen=True)
class Resources:
    """`memory` is in bytes, for all local processes together. None is automatic."""

    memory: int = _USUAL_MEMORY
    workers: int | None = None
    threads: int | None = None
    scheduler: Scheduler | None = None

    def local_workers(self, cores: int, voxels: int, tiles: int, held_bytes: int) -> int:
        """How many processes write so many voxels in so many tiles, while this one holds its inputs."""
        if self.scheduler is not None:
            return 0
        each = _PROCESS_BYTES + _TASK_BYTES
        if (count := self.workers) is None:
            count = min(cores, tiles, (self.memory - _PROCESS_BYTES - held_bytes) // each)
            count = count if count > 1 and voxels > _WORTH_A_CLUSTER_VOXELS else 0
        if (least := _PROCESS_BYTES + held_bytes + count * each if count else each) > self.memory:
            remedy = "Raise `memory`, or use fewer workers." if count else "Raise `memory`."
            raise InputError(
                f"A memory of {in_units(self.memory)} is too little: this needs {in_units(least)}. {remedy}"
            )
        return min(count, tiles)

    def tasks_at_once(self, held_bytes: int = 0) -> int:
        """In this process."""
        fitting = (self.memory - _PROCESS_BYTES - held_bytes) // _TASK_BYTES
        return max(min(_MOST_AT_ONCE, self.threads or _MOST_AT_ONCE, fitting), 1)

    @contextmanager
    def opened(self, voxels: int, tiles: int, held_bytes: int) -> Iterator[tuple[Workers, bool]]:
        """The workers for `local_workers`' job, and whether they are other processes than this one."""
        with limited_threads(self.threads) as cores:
            count = self.local_workers(cores, voxels, tiles, held_bytes)
        each, at_once = max(cores // max(count, 1), 1), self.tasks_at_once(held_bytes)
        with open_workers(
            scheduler=self.scheduler, count=count, threads=each, memory=_TASK_BYTES, at_once=at_once
        ) as workers:
            yield workers, bool(count or self.scheduler)


def chosen_resources(
    is_job: bool,
    memory: str | int | None = None,
    workers: int | str | None = None,
    threads: int | str | None = None,
    scheduler: str | None = None,
    tls_ca_file: CredentialFile = None,
    tls_cert: CredentialFile = None,
    tls_key: CredentialFile = None,
) -> Resources:
    """As a user gives them. Only a warp that `is_job`, as one into OME-Zarr is, takes more than `threads`."""
    for name, value in {"memory": memory, "workers": workers, "scheduler": scheduler}.items():
        if value is not None and not is_job:
            raise InputError(f"`{name}` applies only to OME-Zarr. End the output's name in .ome.zarr, or leave it out.")
    return Resources(
        _USUAL_MEMORY if memory is None else parse_memory(memory),
        _WORKERS.checked("workers", workers),
        _THREADS.checked("threads", threads),
        chosen_scheduler(scheduler, tls_ca_file, tls_cert, tls_key),
    )
