"""Progress and cancellation, handed down through a job."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gaussiandir.errors import Cancelled

ProgressCallback = Callable[[float, str], None]
CancelCallback = Callable[[], bool]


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
