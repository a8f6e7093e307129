"""What goes back to a planning system: the registration, contours and dose."""

import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.choices import typed_path
from gaussiandir.scene.jobs.dicom_nodes import target_of
from gaussiandir.scene.jobs.job import Outcome
from gaussiandir.scene.jobs.logic import WorkflowsLogic
from gaussiandir.scene.jobs.report_section import SubjectSection, show_over
from gaussiandir.scene.jobs.section import require
from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.path_fields import ask_for_file, ask_for_folder
from gaussiandir.scene.panel.rows_view import RowsView
from gaussiandir.scene.run import Run

_SCANS = {"": "as the DICOM headers say", "fixed": "the fixed scan", "moving": "the moving scan"}
_FIGURES = {"structure": "Structure", "stage": "Stage", "D95": "D95", "mean": "Mean", "D2": "D2"}
_WEIGHT_WIDTH = 50


class RadiotherapySection(SubjectSection[WorkflowsLogic]):
    needs_dicom = True

    def build(self) -> None:
        self.make_collapsible("Export, contours and dose", collapsed=True)
        self.add_subject()
        out = self.path("out", "Gets the folders dicom, contours and dose.", "Folder…", ask_for_folder)
        self.add_row("Output folder", out, self.box("overwrite", "Replace", "Replace what an earlier run wrote."))
        button = "Export the REG file and the warped series", "Write them into the folder dicom."
        self.add_button("export", button, self._check, self._export, lambda done: self._wrote("dicom", done))

        self.add_row("Carry to", self.menu("to", "Needed where both scans share a frame of reference.", lambda: _SCANS))
        tip = "The structures to carry, and those that the dose's histograms are of."
        self.add_row("RTSTRUCT", self.path("structures", tip, "File…", ask_for_file))
        button = "Carry the contours", "Write an RTSTRUCT on the other scan, and load it as a segmentation."
        self.add_button("contours", button, lambda: self._check(RTSTRUCT="structures"), self._contours, self._carried)

        doses = ("dose", "RTDOSE", "The dose to carry.", ""), ("added", "Dose to add", "One that is there.", "optional")
        for name, label, tip, placeholder in doses:
            weight = self.line(f"{name}_weight", "The factor that this dose is multiplied by.")
            weight.maximumWidth = _WEIGHT_WIDTH
            self.add_row(label, self.path(name, tip, "File…", ask_for_file, placeholder), widgets.label("×"), weight)
        self.add_row("Drawn on", self.menu("structures_on", "The RTSTRUCT's scan, for the histograms.", lambda: _SCANS))
        button = "Carry and sum the dose", "Write an RTDOSE on the other scan, and load it with its histograms."
        self.add_button("dose", button, lambda: self._check(RTDOSE="dose"), self._dose, self._summed)
        self.figures = RowsView(_FIGURES)
        self.form.addRow(self.figures.table)

    def refresh(self) -> None:
        super().refresh()
        self.buttons["export"].widget.visible = not self.choices.reg.strip()

    def forget(self) -> None:
        super().forget()
        self.figures.show([])

    def _check(self, **fields: str) -> None:
        self.registration()
        require(**{what: getattr(self.choices, name) for what, name in {"output_folder": "out", **fields}.items()})

    def _export(self) -> Run[Outcome]:
        return self.logic.start_export(typed_path(self.choices.out) / "dicom", overwrite=self.choices.overwrite)

    def _contours(self) -> Run[Outcome]:
        choices = self.choices
        return self.logic.start_contours(
            choices.structures,
            typed_path(choices.out) / "contours",
            registration=self.registration(),
            to=choices.to or None,
            overwrite=choices.overwrite,
        )

    def _dose(self) -> Run[Outcome]:
        choices = self.choices
        added, structures = [choices.added] * bool(choices.added.strip()), choices.structures.strip() or None
        weights = [_weight(text) for text in (choices.dose_weight, choices.added_weight)[: 1 + len(added)]]
        return self.logic.start_dose(
            choices.dose,
            typed_path(choices.out) / "dose",
            registration=self.registration(),
            add=added,
            weights=None if set(weights) == {1} else weights,  # Untouched, they vouch for nothing.
            structures=structures,
            structures_on=(structures and choices.structures_on) or None,
            to=choices.to or None,
            overwrite=choices.overwrite,
        )

    def _wrote(self, folder: str, outcome: Outcome, *lines: str) -> None:
        self.select(overwrite=False)  # Consent to replace is for one run.
        status = outcome.report["status"]
        verdict = [f"The registration is judged {status.upper()}."] * (status != "ok")
        self.say([*verdict, *lines, f"The files are in {typed_path(self.choices.out) / folder}"], outcome.report)

    def _carried(self, outcome: Outcome) -> None:
        show_over(self.logic, target_of(outcome.report, self.registration()))
        self._wrote("contours", outcome, f"Carried to the {outcome.report['to']} scan. Check every contour by eye.")

    def _summed(self, outcome: Outcome) -> None:
        summary, dose = outcome.report, outcome.nodes["dose"]
        target = target_of(summary, self.registration())
        show_over(self.logic, *([dose] if target is None else [target, dose]))
        if "chart" in outcome.nodes and slicer.app.layoutManager() is not None:
            slicer.modules.plots.logic().ShowChartInLayout(outcome.nodes["chart"])
        self._wrote("dose", outcome, "On the {to} scan, the highest dose is {max:.4g} {unit}.".format_map(summary))
        self.figures.show(summary["histograms"])


def _weight(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError as error:
        raise InputError(f"The factor “{text}” is not a number. Enter one such as 1 or 0.4.") from error
