"""How kernels are compiled, cached and run."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

# Reordering is allowed so that loops vectorise; NaN and infinity keep their meaning.
_OPTIONS = {
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}
# Numba's portable thread pool aborts the process if two Python threads enter it at once.
_POOL = threading.RLock()

# GNU OpenMP's idle threads spin for milliseconds by default, which makes a step ten times slower on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

prange: Any = numba.prange


@cache
def _sources_digest() -> str:
    package = Path(__file__).parents[1]
    files = sorted(file for folder in ("compiled", "gaussian", "geometry") for file in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _QuickCache(caching.FunctionCache):
    """Numba's disk cache, without first importing its whole compiler, which takes a fifth of a warm run."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba watches only a kernel's own file, and would keep running inlined code that an update has changed.
        return super()._index_key(sig, codegen), _sources_digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _cached(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    compiled = numba.njit(**options, **_OPTIONS)(function)
    compiled._cache = _QuickCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, callable from kernels only. It must not allocate."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def serial_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled function, cached on disk."""
    return _cached(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled function, cached on disk, whose `prange` loops run on all threads."""
    compiled = _cached(function, parallel={"prange": True})

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with _POOL:
            return compiled(*arguments)

    return run


def thread_count() -> int:
    return int(numba.get_num_threads())


@contextmanager
def limited_threads(count: int | None) -> Iterator[int]:
    """Run kernels on at most `count` threads, and yield how many that is."""
    before = thread_count()
    numba.set_num_threads(min(count or before, numba.config.NUMBA_NUM_THREADS))
    try:
        yield thread_count()
    finally:
        numba.set_num_threads(before)


@contextmanager
def on_compilation(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a kernel has to be compiled because the disk cache lacks it."""

    caller = threading.current_thread()

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            if threading.current_thread() is caller:
                notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
