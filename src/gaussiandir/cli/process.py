"""What the `gaussiandir` command and the batch modules do alike as processes."""

import errno
import gc
import io
import os
import signal
import sys
import traceback

from gaussiandir.errors import InputError

NO_MEMORY = "There is not enough memory. Close other programs, or crop the images."
# A closed terminal sends SIGHUP, or SIGBREAK on Windows.
_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class _NoPydicomForNibabel:
    """nibabel loads pydicom for header extensions, which we never read, and that takes most of its import."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pydicom" and any(
            frame.f_globals.get("__name__") == "nibabel.optpkg"
            for frame, _line in traceback.walk_stack(sys._getframe())
        ):
            raise ModuleNotFoundError(name)


def set_up() -> None:
    # Our matrices are tiny, and OpenBLAS's idle threads would spin against the kernels'.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage among Numba's many long-lived objects takes a tenth of a run.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe's encoding may lack the letters of a DICOM name.
    sys.meta_path.insert(0, _NoPydicomForNibabel())
    for stop in _STOPS:
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, _interrupt)


def in_words(error: InputError | MemoryError | OSError) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError) or error.errno == errno.ENOMEM:
        return NO_MEMORY
    place = f" ({error.filename})" if error.filename else ""
    return f"{error.strerror or error}{place}. Check the free space and the permissions, also of the temporary folder."


def _interrupt(*_: object) -> None:
    """As Ctrl-C. The terminal and its shell each send a hangup, and the second must not cut the cleaning up short."""
    for stop in _STOPS:
        if signal.getsignal(stop) is _interrupt:
            signal.signal(stop, lambda *_: None)
    raise KeyboardInterrupt
