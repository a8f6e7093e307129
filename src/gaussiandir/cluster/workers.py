"""Where a job's tasks run: in this process, on a local Dask cluster, or on the user's, with its credentials."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import urlsplit

from gaussiandir.errors import InputError
from gaussiandir.extras import require
from gaussiandir.progress import Progress

if TYPE_CHECKING:
    from distributed import Security

    from gaussiandir.cluster.client import Cluster

CredentialFile = str | os.PathLike[str] | None
TLS_OPTIONS = "`tls_ca_file`, `tls_cert` and `tls_key`"


@dataclass(frozen=True)
class Scheduler:
    """A credential that is not given comes from Dask's configuration. The key may be in the certificate's file."""

    address: str
    ca_file: CredentialFile = None
    cert: CredentialFile = None
    key: CredentialFile = None

    def resolved(self) -> tuple[str, "Security"]:
        """The whole address, and credentials that are known to load."""
        from distributed import Security

        files = {"tls_ca_file": self.ca_file, "tls_client_cert": self.cert, "tls_client_key": self.key}
        given = {name: str(Path(file).absolute()) for name, file in files.items() if file}
        try:
            # A configured key is the configured certificate's.
            security = Security(**({"tls_client_key": None} if self.cert else {}) | given)
        except ValueError as error:
            raise InputError(f"Dask's TLS configuration cannot be used: {error}. Correct it.") from error
        wants_tls = bool(given or security.require_encryption)
        address = _full_address(self.address, "tls" if wants_tls else "tcp")
        if address.startswith("tls://"):
            _check_credentials(security)
        elif wants_tls:
            why = "TLS credentials were given" if given else "Dask's configuration requires encryption"
            raise InputError(f"{why}, but {address} is not encrypted. Write the scheduler's address with tls://.")
        return address, security


def chosen_scheduler(
    address: str | None, ca_file: CredentialFile, cert: CredentialFile, key: CredentialFile
) -> Scheduler | None:
    if address is None and (ca_file or cert or key):
        raise InputError("TLS credentials are for a cluster of your own. Give its `scheduler`, or leave them out.")
    return None if address is None else Scheduler(address, ca_file, cert, key)


def _full_address(address: str, scheme: str) -> str:
    full = address.strip() if "://" in address else f"{scheme}://{address.strip()}"
    with suppress(ValueError):
        parts = urlsplit(full)
        if parts.scheme in ("tcp", "tls") and parts.hostname and parts.port and parts.path in ("", "/"):
            return f"{parts.scheme}://{parts.netloc}"
    raise InputError(f"{address!r} is not the address of a Dask scheduler. Write it like tls://HOST:8786.")


def _check_credentials(security: "Security") -> None:
    import ssl

    ca_file, cert, key = (getattr(security, f"tls_{name}") for name in ("ca_file", "client_cert", "client_key"))
    if not (ca_file and cert):
        raise InputError(
            f"A tls:// scheduler needs {'your certificate' if ca_file else 'the certificate of its authority'}. "
            f"Give {TLS_OPTIONS}, or set distributed.comm.tls in Dask's configuration."
        )
    named = {"authority's certificate": ca_file, "certificate": cert, "key": key}
    # Dask's configuration may hold the text itself, which no message must show.
    files = {what: file for what, file in named.items() if file and "\n" not in file}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def refuse_passphrase() -> NoReturn:
        raise InputError(f"The TLS key {key or cert} has a passphrase, which Dask cannot take. Give a key without one.")

    for what, file in files.items():
        try:
            Path(file).open("rb").close()
            if what != "key":
                context.load_verify_locations(file)
        except ssl.SSLError as error:
            raise InputError(f"The TLS {what} {file} is not a certificate in PEM format. Give another file.") from error
        except OSError as error:
            raise InputError(f"The TLS {what} {file} cannot be read: {error.strerror}. Check the path.") from error
    try:
        if "\n" not in cert + (key or ""):
            context.load_cert_chain(cert, key, refuse_passphrase)
        security.get_connection_args("client")
    except ssl.SSLError as error:
        raise InputError(
            f"The TLS key is missing, is not in PEM format, or does not belong to the certificate. Check {TLS_OPTIONS}."
        ) from error


def unfit_worker(name: str, fault: str) -> InputError:
    return InputError(
        f"The worker {name} {fault}. Keep the inputs and the output on a disk that every worker has at the same path."
    )


class Workers:
    """Runs tasks. Its processes start when first needed, and again if they are needed after `close`.

    Without `connect`, they run in this process, `at_once` at a time.
    """

    def __init__(
        self, connect: Callable[[], "Cluster"] | None = None, *, are_local: bool = True, at_once: int = 1
    ) -> None:
        self._connect, self.are_local, self._at_once = connect, are_local, at_once
        self._cluster: Cluster | None = None
        self._mark: Path | None = None

    @property
    def are_this_process(self) -> bool:
        return self._connect is None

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
        threads = ThreadPoolExecutor(self._at_once)
        try:
            if self._cluster is None:
                each = threads.map if self._at_once > 1 else map
                results: Iterator[tuple[int, Any]] = enumerate(each(task, items))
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
        finally:
            threads.shutdown(cancel_futures=True)


@contextmanager
def open_workers(
    *,
    scheduler: Scheduler | None,
    count: int,
    threads: int,
    memory: int,
    retry: bool = True,
    temporary: Path | None = None,
    at_once: int = 1,
) -> Iterator[Workers]:
    """The workers of `scheduler`; without one, `count` local processes; and with a count of 0, this process.

    A local process runs one task at a time, with `threads` compute threads. `memory` is what one task needs, in bytes:
    a worker of the user's cluster runs as many at once as fit its memory limit, and at least one.
    Without `retry`, a task is given up as soon as a local process dies with it.
    If this process is killed, the local ones delete the folder `temporary`, and end.
    This process runs `at_once` tasks at a time.
    """

    def connect() -> "Cluster":
        from gaussiandir.cluster.client import LocalProcesses, UsersCluster

        if scheduler is None:
            return LocalProcesses(count, threads, memory, retry, temporary)
        return UsersCluster(scheduler, memory)

    in_this_process = scheduler is None and count == 0
    if not in_this_process:
        require("large", "Working on a cluster")
    workers = Workers(None if in_this_process else connect, are_local=scheduler is None, at_once=at_once)
    with closing(workers):
        if scheduler is not None:
            workers.start()  # A wrong address should not wait for the first task.
        yield workers
