"""Register, its progress, and Cancel."""

import qt
import slicer

from gaussiandir.errors import Cancelled, InputError
from gaussiandir.scene.checks import check
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.run import Run


class RunSection(Section):
    def build(self) -> None:
        self.register = widgets.button("Register", "Deform the moving volume to match the fixed one.", self._start)
        self.register.styleSheet = "QPushButton { font-weight: bold; }"
        self.register.minimumHeight = 34
        self.obstacle = widgets.label()
        self.progress = qt.QProgressBar()
        self.cancel = widgets.button("Cancel", "Stop, and leave the scene as it was.", self.cancel_run)
        self.stage = widgets.label()
        self._progress_row = widgets.row(self.progress, self.cancel)
        self._watched: Run | None = None
        for widget in (self.register, self.obstacle, self._progress_row, self.stage):
            self.form.addRow(widget)

    def refresh(self) -> None:
        run = self.logic.running
        if self._watched is not None and self._watched.error is not None:
            error = self._watched.error
            widgets.show_message(self.message, str(error), "plain" if isinstance(error, Cancelled) else "failed")
        if run is not None:
            widgets.show_message(self.message, "")
            self.progress.value = round(100 * run.progress)
        self._watched = run
        obstacle = "" if run else self._obstacle()
        self.register.enabled = run is None and not obstacle
        self.register.visible = run is None
        self._progress_row.visible = run is not None
        widgets.show_message(self.obstacle, obstacle)
        widgets.show_message(self.stage, run.stage if run else "")

    def cancel_run(self) -> None:
        if run := self.logic.running:
            self.attempt(run.cancel)

    def refine(self) -> None:
        self.attempt(lambda: self.logic.start_refining().when_done(self._show_answer))

    def _obstacle(self) -> str:
        try:
            check(self.logic.selection)
        except InputError as error:
            return str(error)
        return ""

    def _start(self) -> None:
        self.attempt(lambda: self.logic.start_selected().when_done(self._show_answer))

    def _show_answer(self, run: Run) -> None:
        if run.result is not None and slicer.app.layoutManager() is not None:
            displays = self.logic.displays
            self.attempt(lambda: displays.compare(displays.comparison or "overlay"))
