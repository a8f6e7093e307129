"""The buttons that start a job, with its progress and Cancel, and the sections that have several."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, make_dataclass
from pathlib import Path
from typing import Any

import qt
import slicer

from gaussiandir.commands import kinds
from gaussiandir.commands.declaration import Command, Option
from gaussiandir.errors import Cancelled, InputError
from gaussiandir.scene.core.choices import Choices, whole_path
from gaussiandir.scene.core.logic import ModuleLogic
from gaussiandir.scene.core.node_files import write_as_displayed
from gaussiandir.scene.core.result import SceneResult
from gaussiandir.scene.core.run import Outcome, Run
from gaussiandir.scene.core.worker import Task, check_worker_loaded
from gaussiandir.scene.form import widgets
from gaussiandir.scene.form.section import Logic, Section

_MOST_WARNINGS = 8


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


def open_page(page: Path) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(page)))


def require(**texts: str) -> None:
    """Each keyword is what a message calls an empty field."""
    if missing := [name.replace("_", " ") for name, text in texts.items() if not text.strip()]:
        raise InputError(f"Choose the {' and the '.join(missing)}.")


class JobButton(RunSection[Any]):
    """`check` raises while the job cannot start."""

    def __init__(
        self,
        owner: "JobSection[Any]",
        task: Task,
        button: tuple[str, str],
        check: Callable[[], object],
        start: Callable[[], Run[Any]],
        finish: Callable[[Any], object],
    ) -> None:
        self.task, self.button = task.noun, button
        self._check, self._start, self._finish = check, start, finish
        super().__init__(owner.logic, owner._refresh_panel)

    def check(self) -> None:
        self._check()
        check_worker_loaded()

    def start(self) -> None:
        self._start().when_done(self.show_answer)

    def show_answer(self, run: Run[Any]) -> None:
        if run.result is not None:
            self.attempt(lambda: self._finish(run.result))


class JobSection(Section[Logic]):
    """Has `buttons` of its own, by the last word of their jobs' names, and shows their outcome."""

    is_live_during_a_run = True
    choices_type: type[Choices]

    def __init__(self, logic: Logic, refresh_panel: Callable[[], None]) -> None:
        self.buttons: dict[str, JobButton] = {}
        self.outcome = widgets.label()
        self._about: object = None
        super().__init__(logic, refresh_panel)
        self.form.addRow(self.outcome)

    @property
    def choices(self) -> Any:
        return self.choices_type.read(self.logic.getParameterNode())

    def change(self, **changes: Any) -> None:
        self.choices_type.change(self.logic.getParameterNode(), **changes)

    def about(self) -> object:
        """What an outcome is about. When that changes, the outcome is no longer shown."""
        return self.choices

    def refresh(self) -> None:
        super().refresh()
        running = self.logic.running
        for widget in (*self.fields.values(), *self.browse.values()):
            widget.enabled = running is None
        for button in self.buttons.values():
            button.refresh()
        is_rerun = running is not None and any(button.shows(running) for button in self.buttons.values())
        if is_rerun or self._about != self.about():
            self.forget()

    def forget(self) -> None:
        widgets.show_message(self.outcome, "")

    def say(self, lines: Iterable[str], report: Mapping[str, Any], tone: str | None = None) -> None:
        cautions, status = report["warnings"], report["status"]
        left_out = len(cautions) - _MOST_WARNINGS
        more = [f"{left_out} more warnings are in Slicer's log."] * (left_out > 0)
        tone = tone or ("doubtful" if cautions and status == "ok" else status)
        self._about = self.about()
        widgets.show_message(self.outcome, "\n\n".join([*lines, *cautions[:_MOST_WARNINGS], *more]), tone)

    def add_button(self, task: Task, button: tuple[str, str], *steps: Any) -> None:
        self.buttons[task.job.split()[-1]] = own = JobButton(self, task, button, *steps)
        self.form.addRow(own.widget)


class CommandSection(JobSection[ModuleLogic]):
    """From a command's declaration alone: a row for each option with a label, a button, and then its summary."""

    def __init__(self, logic: ModuleLogic, refresh_panel: Callable[[], None], command: Command) -> None:
        self._command, self._task = command, Task(command.name, f"{command.name} job", command.options, command.extra)
        # Outputs are files, whatever they hold.
        outputs = (each.but(kind=kinds.FILE) if each.kind.nodes else each for each in command.outputs)
        self._options = [each for each in (*command.inputs, *outputs) if each.label]
        values: list[Any] = [("settings", Any, field(default_factory=dict))]
        values += [(each.keyword, Any, _untouched(each)) for each in self._options]
        own = {"KEY": command.name, "NODES": tuple(each.keyword for each in self._options if each.kind.nodes)}
        self.choices_type = make_dataclass("CommandChoices", values, bases=(Choices,), namespace=own, frozen=True)
        super().__init__(logic, refresh_panel)

    def build(self) -> None:
        self.make_collapsible(self._command.name.capitalize(), collapsed=True)
        for option in self._options:
            self.add(option, saves_as=option.keyword * (option.keyword in (o.keyword for o in self._command.outputs)))
        self.add_settings(self._command, self.form)
        self.add_button(self._task, ("Run", self._command.help), self._given, self._start, self._finish)

    def _given(self) -> dict[str, Any]:
        values = {option.keyword: getattr(self.choices, option.keyword) for option in self._options}
        given = {keyword: value for keyword, value in values.items() if value is not None and str(value).strip()}
        require(
            **{o.label.lower(): "" for o in self._options if (o.required or o.positional) and o.keyword not in given}
        )
        return given

    def _start(self) -> Run[Outcome]:
        def prepare(folder: Path) -> dict[str, Any]:
            given = self._given()
            for option in (each for each in self._options if each.keyword in given and each.kind.parse is Path):
                value, stem = given[option.keyword], folder / option.keyword
                given[option.keyword] = write_as_displayed(value, stem) if option.kind.nodes else whole_path(value)
            return given | self.choices.settings

        return self.logic.launch(self._task, prepare, lambda answer, _: Outcome(answer))

    def _finish(self, outcome: Outcome) -> None:
        if "overwrite" in self.fields:
            self.select(overwrite=False)  # Consent to replace is for one run.
        self.say(["\n".join(outcome.report["lines"])], outcome.report)


def _untouched(option: Option) -> object:
    return None if option.kind.nodes else bool(option.default) if option.kind is kinds.SWITCH else ""
