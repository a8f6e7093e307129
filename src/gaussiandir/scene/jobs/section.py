"""What the jobs' sections share: fields that are bound to the choices, and buttons that run a job."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import qt

from gaussiandir.errors import InputError
from gaussiandir.scene import checks
from gaussiandir.scene.jobs.choices import JobChoices
from gaussiandir.scene.jobs.job import TASKS
from gaussiandir.scene.jobs.reporting import ReportingLogic
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.path_fields import browse_button
from gaussiandir.scene.panel.run_section import RunSection
from gaussiandir.scene.panel.section import Section
from gaussiandir.scene.panel.widgets import Widget
from gaussiandir.scene.presets import DEFAULT, PURPOSE, Presets
from gaussiandir.scene.run import Run
from gaussiandir.settings import definitions

Logic = TypeVar("Logic", bound=ReportingLogic)
Asker = Callable[[str], str]

STRUCTURES = "vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"
_MOST_WARNINGS = 8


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
        job: str,
        button: tuple[str, str],
        check: Callable[[], object],
        start: Callable[[], Run[Any]],
        finish: Callable[[Any], object],
    ) -> None:
        self.task, self.button = TASKS[job], button
        self._check, self._start, self._finish = check, start, finish
        super().__init__(owner.logic, owner._refresh_panel)

    def check(self) -> None:
        self._check()
        checks.check_loaded("dirworkflowscli")

    def start(self) -> None:
        self._start().when_done(self.show_answer)

    def show_answer(self, run: Run[Any]) -> None:
        if run.result is not None:
            self.attempt(lambda: self._finish(run.result))


class JobSection(Section[Logic]):
    """`fields` and `browse` hold the widgets by the names of their choices, and `buttons` by the names of jobs."""

    is_live_during_a_run = True

    def __init__(self, logic: Logic, refresh_panel: Callable[[], None]) -> None:
        self.fields: dict[str, Widget] = {}
        self.browse: dict[str, Widget] = {}
        self.buttons: dict[str, JobButton] = {}
        self.outcome = widgets.label()
        self._shows: list[Callable[[JobChoices], None]] = []
        self._about: object = None
        super().__init__(logic, refresh_panel)
        self.form.addRow(self.outcome)

    @property
    def choices(self) -> JobChoices:
        return JobChoices.read(self.logic.getParameterNode())

    def select(self, **changes: Any) -> None:
        self.attempt(lambda: JobChoices.change(self.logic.getParameterNode(), **changes))

    def about(self) -> object:
        """What an outcome is about. When that changes, the outcome is no longer shown."""
        raise NotImplementedError

    def refresh(self) -> None:
        choices, running = self.choices, self.logic.running
        for show in self._shows:
            show(choices)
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
        more = [f"{len(cautions) - _MOST_WARNINGS} more warnings are in Slicer's log."] * (
            len(cautions) > _MOST_WARNINGS
        )
        tone = tone or ("doubtful" if cautions and status == "ok" else status)
        self._about = self.about()
        widgets.show_message(self.outcome, "\n\n".join([*lines, *cautions[:_MOST_WARNINGS], *more]), tone)

    def add_button(self, job: str, button: tuple[str, str], *steps: Any) -> None:
        self.buttons[job] = JobButton(self, job, button, *steps)
        self.form.addRow(self.buttons[job].widget)

    def add_row(self, label: str, *row: Widget) -> None:
        self.form.addRow(f"{label}:", widgets.row(*row))

    def line(self, name: str, tip: str, placeholder: str = "") -> Widget:
        self.fields[name] = line = widgets.line(tip, self._chooser(name), placeholder)
        self._shows.append(lambda choices: widgets.show_text(line, getattr(choices, name)))
        return line

    def path(self, name: str, tip: str, text: str, ask: Asker, placeholder: str = "") -> Widget:
        self.browse[name] = browse_button(text, tip, ask, partial(self.browsed, name))
        return widgets.row(self.line(name, tip, placeholder), self.browse[name])

    def browsed(self, name: str, path: str) -> None:
        self.select(**{name: path})

    def node(self, name: str, types: Iterable[str], tip: str) -> Widget:
        self.fields[name] = selector = widgets.node_selector(types, tip, self._chooser(name))
        self._shows.append(lambda choices: widgets.show_node(selector, getattr(choices, name)))
        return selector

    def box(self, name: str, text: str, tip: str) -> Widget:
        self.fields[name] = box = widgets.check_box(text, tip, self._chooser(name))
        self._shows.append(lambda choices: setattr(box, "checked", getattr(choices, name)))
        return box

    def menu(
        self,
        name: str,
        tip: str,
        options: Callable[[], Mapping[str, str]],
        implied: Callable[[str], Mapping[str, str]] = lambda _: {},
    ) -> Widget:
        """`options` are the values and their texts. `implied` gives the other choices that come with a value."""

        def show(choices: JobChoices) -> None:
            offered, value = options(), getattr(choices, name)
            widgets.show_choices(box, list(offered.values()), list(offered).index(value) if value in offered else -1)

        def choose(row: int) -> None:
            value = list(options())[row]
            try:
                self.select(**{name: value}, **implied(value))
            except InputError as error:
                widgets.show_message(self.message, str(error), "doubtful")

        box = widgets.combo_box(tip, choose)
        self.fields[name] = box
        self._shows.append(show)
        return box

    def add_preset(self, prefix: str, *, with_purpose: bool) -> None:
        """The choices' names are `prefix` and then "preset", or one of the `PURPOSE` settings."""

        def options() -> dict[str, str]:
            return {"": DEFAULT} | {each: each for each in Presets().names()[1:]}

        def implied(preset: str) -> dict[str, str]:
            stated = Presets().purpose(preset or None) if with_purpose else {}
            return {prefix + name: value for name, value in stated.items()}

        tip = "Automatic goes by the images. A preset holds settings for one kind of image, or your own saved ones."
        self.add_row("Preset", self.menu(f"{prefix}preset", tip, options, implied))
        for name, texts in PURPOSE.items() if with_purpose else ():
            self.add_row(name.capitalize(), self.menu(prefix + name, f"{definitions()[name].help}.", texts.copy))

    def chosen_settings(self, prefix: str) -> dict[str, Any]:
        """As keywords for the logic."""
        choices = vars(self.choices)
        return {"preset": choices[f"{prefix}preset"] or None} | {name: choices[prefix + name] for name in PURPOSE}

    def _chooser(self, name: str) -> Callable[[Any], None]:
        return lambda value: self.select(**{name: value})
