"""Progress and cancellation, handed down through a job, and the time that its stages take."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from gaussiandir.errors import Cancelled

ProgressCallback = Callable[[float, str], None]
CancelCallback = Callable[[], bool]
_COMPILING = "compiling for this computer, on the first run only"


@dataclass(frozen=True)
class Progress:
    """One named part of a job, which runs from `start` to `end` of the whole."""

    callback: ProgressCallback | None = None
    cancel: CancelCallback | None = None
    stage: str = ""
    start: float = 0.0
    end: float = 1.0

    def part(self, start: float, end: float, stage: str | None = None) -> "Progress":
        """Begin the stretch from `start` to `end` of this part."""
        part = replace(self, start=self._overall(start), end=self._overall(end), stage=stage or self.stage)
        part.reach(0)
        return part

    def reach(self, fraction: float) -> None:
        if self.cancel is not None and self.cancel():
            raise Cancelled("The registration was cancelled.")
        if self.callback is not None:
            self.callback(round(self._overall(fraction), 6), self.stage)

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)


class Stopwatch:
    """Passes progress on to the caller, and notes how long each stage takes."""

    def __init__(self, callback: ProgressCallback | None, cancel: CancelCallback | None) -> None:
        self._callback, self._cancel = callback, cancel
        self._started = self._since = time.perf_counter()
        self._fraction, self._stage = 0.0, ""
        self._seconds: dict[str, float] = {}

    def __call__(self, fraction: float, stage: str) -> None:
        now, name = time.perf_counter(), self._stage.split(",")[0].lower()
        if name:
            self._seconds[name] = self._seconds.get(name, 0) + now - self._since
        self._since, self._fraction, self._stage = now, fraction, stage
        if self._callback is not None:
            self._callback(fraction, stage)

    def announce_compiling(self) -> None:
        Progress(self._callback, self._cancel, f"{self._stage} ({_COMPILING})").reach(self._fraction)

    def timings(self) -> dict[str, float]:
        return {name: round(s, 3) for name, s in (self._seconds | {"total": self._since - self._started}).items()}
