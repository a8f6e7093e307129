"""A backend that hands over to the next one when it fails."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from gaussiandir.errors import Cancelled, InputError
from gaussiandir.gaussian.backends.interface import AdamState, Backend, Objective, Steps
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.sampling import Samples
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform

_Answer = TypeVar("_Answer")


class Candidate(NamedTuple):
    name: str
    device: str
    open: Callable[[], Backend]

    def __str__(self) -> str:
        return f"{self.name} on {self.device}"


def cause_of(error: BaseException) -> str:
    """What went wrong, in a few words."""
    # A compiler's error begins with the source that it was reading; what went wrong is at the end of the chain.
    while error.__cause__ is not None:
        error = error.__cause__
    text = str(getattr(error, "error_message", None) or error).strip()
    if isinstance(error, MemoryError) or "out of memory" in text:
        return "it ran out of memory"
    return text.splitlines()[0][:200].rstrip(".") if text else type(error).__name__


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise FloatingPointError("it gave numbers that are not finite")
    return values


class Fallback:
    """Every call's arguments are on the host, so the next backend repeats only the call that failed."""

    def __init__(self, candidates: Sequence[Candidate], warn: Callable[[str], None]) -> None:
        self._candidates, self._warn = list(candidates), warn
        self._opened: Backend | None = None

    def _attempt(self, work: Callable[[Backend], _Answer]) -> _Answer:
        while True:
            try:
                self._opened = self._opened or self._candidates[0].open()
                return work(self._opened)
            except (Cancelled, InputError):
                raise
            except Exception as error:  # drivers, compilers and allocators share no narrower type
                if len(self._candidates) == 1:
                    raise
                cause = cause_of(error)
            # Out here the traceback is gone, and with it the last hold on the failed backend's memory.
            self._opened, failed = None, self._candidates.pop(0)
            self._warn(
                f"The backend {failed} failed ({cause}), so {self._candidates[0]} took over. "
                "Run `gaussiandir doctor --device cuda` to look into it, or use --device cpu."
            )

    @property
    def name(self) -> str:
        return self._attempt(lambda backend: backend.name)

    @property
    def device(self) -> str:
        return self._attempt(lambda backend: backend.device)

    def coarsened(self, volume: Volume, blur: float) -> Volume:
        return self._attempt(lambda backend: backend.coarsened(volume, blur))

    def draw_samples(
        self, image: Volume, region: Volume, window: float, count: int, random: np.random.Generator
    ) -> Samples:
        start = random.bit_generator.state

        def draw(backend: Backend) -> Samples:
            random.bit_generator.state = start
            return backend.draw_samples(image, region, window, count, random)

        return self._attempt(draw)

    def nearest(self, centres: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
        return self._attempt(lambda backend: backend.nearest(centres, queries, count))

    def warped(self, volume: Volume, onto: Grid, transform: Transform, fill: float) -> Volume:
        return self._attempt(lambda backend: backend.warped(volume, onto, transform, fill))

    def gradient(
        self, objective: Objective, gaussians: Gaussians, neighbours: np.ndarray, batch: np.ndarray
    ) -> np.ndarray:
        return self._attempt(lambda backend: backend.gradient(objective, gaussians, neighbours, batch))

    def descend(self, objective: Objective, state: AdamState, steps: Steps) -> AdamState:
        def descend(backend: Backend) -> AdamState:
            after = backend.descend(objective, state, steps)
            _finite(after.rows)
            return after

        return self._attempt(descend)

    def blend(self, gaussians: Gaussians, count: int, anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return self._attempt(lambda backend: _finite(backend.blend(gaussians, count, anchors, offsets)))
