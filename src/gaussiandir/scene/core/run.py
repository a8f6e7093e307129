"""A job under way, which touches the scene only if it finishes."""

import logging
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import qt
import slicer

from gaussiandir.errors import Cancelled, InputError, RegistrationWarning
from gaussiandir.scene.core.nodes import is_in_scene
from gaussiandir.scene.core.result import Node
from gaussiandir.scene.core.worker import WorkerError, WorkerProcess

_POLL_MILLISECONDS = 40


class _Reported(Protocol):
    @property
    def report(self) -> dict[str, Any]: ...


Made = TypeVar("Made", bound=_Reported)


@dataclass(frozen=True)
class Outcome:
    """`report` is what the workflow returns, and `nodes` are those that were added to the scene."""

    report: dict[str, Any]
    nodes: dict[str, Node] = field(default_factory=dict)
    page: Path | None = None


class Run(Generic[Made]):
    """`progress` goes from 0 to 1, and `stage` says what is going on. Once `done`, it has a `result` or an `error`."""

    def __init__(
        self,
        worker: WorkerProcess,
        needed: Mapping[str, Node],
        collect: Callable[[], Made],
        adopt: Callable[[Made], None],
    ) -> None:
        """It stops if a `needed` node is deleted. `collect` makes the result of the finished worker, or raises."""
        self.task, self.progress, self.stage = worker.task.noun, 0.0, "Starting"
        self.result: Made | None = None
        self.error: Exception | None = None
        self._needed, self._collect, self._adopt, self._aftermath = needed, collect, adopt, worker.task.aftermath
        self._callbacks: list[Callable[[Run[Made]], object]] = []
        self._is_awaited = False
        self._worker: WorkerProcess | None = worker
        self._closing = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._on_close)
        # Polled, because Python threads starve inside Slicer, and nodes should not be removed from their own events.
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)
        self._timer.start(_POLL_MILLISECONDS)

    @property
    def done(self) -> bool:
        return self.result is not None or self.error is not None

    def cancel(self) -> None:
        self._stop(Cancelled(f"The {self.task} was cancelled, and {self._aftermath}."))

    def when_done(self, callback: Callable[["Run[Made]"], object]) -> None:
        """Call `callback(run)` when the run ends in any way, or at once if it has."""
        if self._worker is None:
            callback(self)
        else:
            self._callbacks.append(callback)

    def wait(self) -> Made:
        """Return the result or raise the error. Slicer stays responsive meanwhile."""
        self._is_awaited = True
        try:
            while self._worker is not None:
                slicer.app.processEvents()
                time.sleep(0.01)
                self._poll()
        except KeyboardInterrupt:
            self.cancel()
            raise
        if self.error is not None:
            raise self.error
        assert self.result is not None
        for message in self.result.report.get("warnings", ()):
            warnings.warn(message, RegistrationWarning, stacklevel=2)
        return self.result

    def _on_close(self, *_: object) -> None:
        self._stop(Cancelled(f"The scene was closed, so the {self.task} was stopped."))

    def _stop(self, reason: Exception) -> None:
        if self._worker is not None and not self.done:
            self.error = reason
            self._worker.stop()

    def _poll(self) -> None:
        worker = self._worker
        if worker is None:
            return
        for role, node in self._needed.items():
            if not is_in_scene(node):
                self._stop(Cancelled(f"The {role} was deleted, so the {self.task} was stopped."))
        if worker.was_cancelled:
            self.cancel()
        if not worker.is_busy:
            self._finish(worker)
        elif self.done:
            worker.stop()
        else:
            self.progress, self.stage = max(self.progress, worker.progress), worker.stage

    def _finish(self, worker: WorkerProcess) -> None:
        self._worker = None
        self._timer.stop()
        self._timer.disconnect("timeout()", self._poll)
        slicer.mrmlScene.RemoveObserver(self._closing)
        try:
            if not self.done:
                self.result = self._collect()
        except (InputError, WorkerError) as error:
            self.error = error
        finally:
            worker.clean_up()
            if not self.done:
                self.error = WorkerError("The result could not be put in the scene. The Python console says why.")
        if self.result is not None:
            self.progress, self.stage = 1.0, "Done"
            self._adopt(self.result)
        if not self._is_awaited:
            self._log()
        for callback in self._callbacks:
            callback(self)

    def _log(self) -> None:
        logger = logging.getLogger("GaussianDIR")
        if self.result is not None:
            report = self.result.report
            for message in report.get("warnings", ()):
                logger.warning("GaussianDIR result %s: %s", report["status"], message)
        elif not isinstance(self.error, Cancelled):
            logger.error("GaussianDIR: %s", self.error)
