"""Where a job's tasks run: in this process, on a local Dask cluster, or on the user's."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaussiandir.errors import InputError
from gaussiandir.extras import require
from gaussiandir.progress import Progress
from gaussiandir.workflows.large.scheduler import Scheduler

if TYPE_CHECKING:
    from gaussiandir.workflows.large.cluster_client import Cluster


def unfit_worker(name: str, fault: str) -> InputError:
    return InputError(
        f"The worker {name} {fault}. Keep the inputs and the output on a disk that every worker has at the same path."
    )


class Workers:
    """Runs tasks. Its processes start when first needed, and again if they are needed after `close`."""

    def __init__(self, connect: Callable[[], "Cluster"] | None = None, *, are_local: bool = True) -> None:
        self._connect, self.are_local = connect, are_local
        self._cluster: Cluster | None = None
        self._mark: Path | None = None

    def start(self) -> None:
        """Let the workers get ready while this process does something else."""
        if self._connect is not None and self._cluster is None:
            self._cluster = self._connect()

    def close(self) -> None:
        """End the local workers, which gives their memory back. A user's cluster is only disconnected from."""
        cluster, self._cluster = self._cluster, None
        if cluster is not None:
            cluster.close()

    def share(self, folder: Path, progress: Progress | None = None) -> Path:
        """Refuse workers that cannot write in this folder: now, when they join, and whenever they lose it.

        Returns the file by which they know it. Deleting that tells stray tasks that their run is over.
        """
        # A new name, because another machine may have a folder of its own at the same path.
        self._mark = folder / f"run-{os.urandom(6).hex()}"
        self._mark.touch()
        if self._cluster is not None:
            self._cluster.admit(self._mark, lambda: (progress or Progress()).reach(0))
        return self._mark

    def as_completed(
        self, task: Callable[[Any], Any], items: Sequence[Any], progress: Progress, *, may_die: bool = False
    ) -> Generator[tuple[int, Any], None, None]:
        """Each item's index and `task(item)`, in the order in which they finish.

        A task may run more than once. It is pickled and sent with every item, so it should hold little.
        One that kills its workers is an InputError; with `may_die`, its result is None and the others go on.
        """
        finished = 0
        progress.reach(0)
        if not len(items):
            return
        self.start()
        try:
            if self._cluster is None:
                results: Iterator[tuple[int, Any]] = enumerate(map(task, items))
            else:
                results = self._cluster.run(
                    task, items, self._mark, lambda: progress.reach(finished / len(items)), may_die
                )
            for result in results:
                yield result
                finished += 1
                progress.reach(finished / len(items))
        except BaseException:
            self.close()  # Dask cannot stop a running task in any other way.
            raise


@contextmanager
def open_workers(
    *,
    scheduler: Scheduler | None,
    count: int,
    threads: int,
    memory: int,
    retry: bool = True,
    temporary: Path | None = None,
) -> Iterator[Workers]:
    """The workers of `scheduler`; without one, `count` local processes; and with a count of 0, this process.

    A local process runs one task at a time, with `threads` compute threads. `memory` is what one task needs, in bytes:
    a worker of the user's cluster runs as many at once as fit its memory limit, and at least one.
    Without `retry`, a task is given up as soon as a local process dies with it.
    If this process is killed, the local ones delete the folder `temporary`, and end.
    """

    def connect() -> "Cluster":
        from gaussiandir.workflows.large.cluster_client import UsersCluster
        from gaussiandir.workflows.large.cluster_local import LocalProcesses

        if scheduler is None:
            return LocalProcesses(count, threads, memory, retry, temporary)
        return UsersCluster(scheduler, memory)

    in_this_process = scheduler is None and count == 0
    if not in_this_process:
        require("large", "Working on a cluster")
    with closing(Workers(None if in_this_process else connect, are_local=scheduler is None)) as workers:
        if scheduler is not None:
            workers.start()  # A wrong address should not wait for the first task.
        yield workers
