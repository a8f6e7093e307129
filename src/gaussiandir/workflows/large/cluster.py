"""Where a job's tasks run: in this process, on a local Dask cluster, or on the user's."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaussiandir.extras import require
from gaussiandir.progress import Progress

if TYPE_CHECKING:
    from gaussiandir.workflows.large.cluster_client import Cluster


class Workers:
    """Runs tasks. Its processes start when first needed, and again if they are needed after `close`."""

    def __init__(self, connect: Callable[[], "Cluster"] | None = None) -> None:
        self._connect = connect
        self._cluster: Cluster | None = None
        self._folder: Path | None = None

    def start(self) -> None:
        """Let the workers get ready while this process does something else."""
        if self._connect is not None and self._cluster is None:
            self._cluster = self._connect()

    def close(self) -> None:
        """End the local workers, which gives their memory back. A user's cluster is only disconnected from."""
        cluster, self._cluster = self._cluster, None
        if cluster is not None:
            cluster.close()

    def share(self, folder: Path, progress: Progress | None = None) -> None:
        """Refuse workers that cannot write in this folder, now or whenever they join."""
        self._folder = folder
        if self._cluster is not None:
            self._cluster.admit(folder, lambda: (progress or Progress()).reach(0))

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
                    task, items, self._folder, lambda: progress.reach(finished / len(items)), may_die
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
    *, scheduler: str | None, count: int, threads: int, memory: int, retry: bool = True
) -> Iterator[Workers]:
    """The workers of `scheduler`; without one, `count` local processes; and with a count of 0, this process.

    A local process runs one task at a time, with `threads` compute threads. `memory` is what one task needs, in bytes:
    a worker of the user's cluster runs as many at once as fit its memory limit, and at least one.
    Without `retry`, a task is given up as soon as a local process dies with it.
    """

    def connect() -> "Cluster":
        from gaussiandir.workflows.large.cluster_client import UsersCluster
        from gaussiandir.workflows.large.cluster_local import LocalProcesses

        return LocalProcesses(count, threads, memory, retry) if scheduler is None else UsersCluster(scheduler, memory)

    in_this_process = scheduler is None and count == 0
    if not in_this_process:
        require("large", "Working on a cluster")
    with closing(Workers(None if in_this_process else connect)) as workers:
        if scheduler is not None:
            workers.start()  # A wrong address should not wait for the first task.
        yield workers
