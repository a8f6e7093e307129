"""Timing a job by the stages that it reports."""

import time

from gaussiandir.progress import CancelCallback, Progress, ProgressCallback

_COMPILING = "compiling for this computer, on the first run only"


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
