"""Register, its progress, and Cancel."""

from typing import Any

import qt
import slicer

from gaussiandir.errors import Cancelled, InputError
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.section import Logic, Section
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import SceneResult


class RunSection(Section[Logic]):
    """For runs of one `task`. A subclass for another task has its own button, `check` and `start`."""

    is_live_during_a_run = True
    task = "registration"
    button = "Register", "Move or deform the moving volume to match the fixed one."
    first_comparison = "overlay"

    def build(self) -> None:
        self.register = widgets.button(*self.button, lambda: self.attempt(self.start))
        self.register.styleSheet = "QPushButton { font-weight: bold; }"
        self.register.minimumHeight = 34
        self.obstacle = widgets.label()
        self.progress = qt.QProgressBar()
        self.cancel = widgets.button("Cancel", "Stop, and leave the scene as it was.", self.cancel_run)
        self.stage = widgets.label()
        self._progress_row = widgets.row(self.progress, self.cancel)
        self._watched: Run[Any] | None = None
        for widget in (self.register, self.obstacle, self._progress_row, self.stage):
            self.form.addRow(widget)

    def refresh(self) -> None:
        any_run = self.logic.running
        run = any_run if any_run and self.shows(any_run) else None
        if self._watched is not None and self._watched.error is not None:
            error = self._watched.error
            widgets.show_message(self.message, str(error), "plain" if isinstance(error, Cancelled) else "failed")
        if run is not None:
            widgets.show_message(self.message, "")
            self.progress.value = round(100 * run.progress)
        self._watched = run
        obstacle = "" if any_run else self._obstacle()
        self.register.enabled = any_run is None and not obstacle
        self.register.visible = run is None
        self._progress_row.visible = run is not None
        widgets.show_message(self.obstacle, obstacle)
        widgets.show_message(self.stage, run.stage if run else "")

    def shows(self, run: Run[Any]) -> bool:
        return run.task == self.task

    def cancel_run(self) -> None:
        if run := self.logic.running:
            self.attempt(run.cancel)

    def check(self) -> None:
        self.logic.check_selected()

    def start(self) -> None:
        self.logic.start_selected().when_done(self.show_answer)

    def show_answer(self, run: Run[SceneResult]) -> None:
        if run.result is not None and run.result.fixed is not None and slicer.app.layoutManager() is not None:
            displays = self.logic.displays
            self.attempt(lambda: displays.compare(displays.comparison or self.first_comparison))

    def _obstacle(self) -> str:
        try:
            self.check()
        except InputError as error:
            return str(error)
        return ""
