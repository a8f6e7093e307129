"""The quality report."""

from typing import Any

import slicer

from gaussiandir.errors import InputError
from gaussiandir.results.report import ROLES
from gaussiandir.scene.jobs.job import Outcome
from gaussiandir.scene.jobs.section import STRUCTURES, JobSection, Logic, open_page, require
from gaussiandir.scene.jobs.subject import RegFile, Registration, check_result
from gaussiandir.scene.module_logic import RESULT
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.path_fields import ask_for_file, ask_where
from gaussiandir.scene.panel.show_section import POINT_LISTS
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import REPORT

_TONES = {"pass": "ok", "fail": "failed"}


class SubjectSection(JobSection[Logic]):
    """About one registration: the chosen REG file, or else the result that is shown. It says which."""

    needs_dicom = False

    def add_subject(self) -> None:
        self.subject = widgets.label()
        self.form.addRow(self.subject)

    def registration(self) -> Registration:
        choices = self.choices
        if choices.reg.strip():
            require(fixed_series=choices.fixed_series, moving_series=choices.moving_series)
            return RegFile(choices.reg, choices.fixed_series, choices.moving_series)
        if (result := self.logic.result) is None:
            raise InputError("Register two scans first.")
        check_result(result, needs_dicom=self.needs_dicom)
        return result

    def about(self) -> object:
        choices = self.choices
        if choices.reg.strip():
            return choices.reg, choices.fixed_series, choices.moving_series
        transform = self.logic.getParameterNode().GetNodeReference(RESULT)
        return transform and (transform.GetID(), transform.GetAttribute(REPORT))

    def refresh(self) -> None:
        super().refresh()
        transform = self.logic.getParameterNode().GetNodeReference(RESULT)
        name = "the REG file" if self.choices.reg.strip() else transform and f"“{transform.GetName()}”"
        widgets.show_message(self.subject, f"Of {name}." if name else "")


class ReportSection(SubjectSection[Logic]):
    takes_files = False

    def build(self) -> None:
        self.make_collapsible("Quality report", collapsed=True)
        self.add_subject()
        for role in ROLES:
            tip = f"Optional: landmarks in the {role} volume. The two lists pair up by row."
            self.add_row(f"{role.capitalize()} points", self.node(f"{role}_points", POINT_LISTS, tip))
        for role in ROLES:
            tip = f"Optional: structures that were drawn on the {role} volume. Segments pair up by name."
            self.add_row(f"{role.capitalize()} structures", self.node(f"{role}_labels", STRUCTURES, tip))
        if self.takes_files:
            for role in ROLES:
                tip = f"An RTSTRUCT of the {role} scan, in place of its structures in the scene."
                path = self.path(f"{role}_rtstruct", tip, "File…", ask_for_file, "optional")
                self.add_row(f"{role.capitalize()} RTSTRUCT", path)
            tip = "With a REG file: that system's registration in the other direction, for the inverse consistency."
            self.add_row("Swapped REG", self.path("swapped", tip, "File…", ask_for_file, "optional"))
        page = self.path("page", "Where the report is kept.", "File…", _ask_where, "a temporary file")
        self.add_row("Page", page, self.box("overwrite_page", "Replace", "Replace this page."))
        repeats = "Three more registrations, for the inverse consistency and the map of where to distrust."
        self.form.addRow(
            widgets.row(
                self.box("repeats", "Register again", repeats),
                self.box("identifiers", "Name the patient", "Show who was scanned, and the images' paths."),
            )
        )
        button = "Make the report", "Check the registration against AAPM TG-132, and open the page."
        self.add_button("report", button, self._check, self._start, self._finish)

    def refresh(self) -> None:
        super().refresh()
        if self.choices.reg.strip():
            self.fields["repeats"].enabled = False
        elif self.takes_files:
            self.fields["swapped"].enabled = self.browse["swapped"].enabled = False

    def _check(self) -> None:
        self.registration()
        arguments = self._evidence()
        for kind, what in ("points", "points"), ("labels", "structures"):
            if (arguments[f"fixed_{kind}"] is None) != (arguments[f"moving_{kind}"] is None):
                raise InputError(f"Choose both the fixed and the moving {what}, or neither.")

    def _evidence(self) -> dict[str, Any]:
        choices, given = vars(self.choices), dict[str, Any]()
        for role in ROLES:
            node, file = choices[f"{role}_labels"], choices[f"{role}_rtstruct"].strip()
            if node is not None and file:
                raise InputError(f"Choose the {role} structures or the {role} RTSTRUCT, and not both.")
            given |= {f"{role}_points": choices[f"{role}_points"], f"{role}_labels": file or node}
        return given

    def _start(self) -> Run[Outcome]:
        choices = self.choices
        return self.logic.start_report(
            choices.page.strip() or None,
            registration=self.registration(),
            swapped=(choices.reg.strip() and choices.swapped.strip()) or None,
            repeats=choices.repeats,
            identifiers=choices.identifiers,
            overwrite=choices.overwrite_page,
            **self._evidence(),
        )

    def _finish(self, outcome: Outcome) -> None:
        assert outcome.page is not None
        self.select(overwrite_page=False)  # Consent to replace is for one run.
        measures, lines = outcome.report, [f"The page is {outcome.page}"]
        if (distrust := outcome.nodes.get("distrust")) is not None:
            lines.append(f"“{distrust.GetName()}” is bright where the runs disagree. Dark is no reason to trust.")
            result = None if self.choices.reg.strip() else self.logic.result
            show_over(self.logic, result and result.fixed, distrust)
        self.say([measures["headline"], *lines], measures, _TONES.get(measures["verdict"], "doubtful"))
        open_page(outcome.page)


def show_over(logic: Any, background: Any, foreground: Any = None) -> None:
    if background is not None and slicer.app.layoutManager() is not None:
        logic.displays.end_comparison()
        slicer.util.setSliceViewerLayers(background=background, foreground=foreground, foregroundOpacity=0.5, fit=True)
        if legend := slicer.modules.colors.logic().GetColorLegendDisplayNode(foreground or background):
            legend.Modified()  # It was made before its volume was in a view.


def _ask_where(caption: str) -> str:
    return ask_where(caption, "report.html", "Web pages (*.html)")
