"""Many pairs from a table."""

from functools import partial

from gaussiandir.scene.jobs.job import Outcome
from gaussiandir.scene.jobs.logic import WorkflowsLogic
from gaussiandir.scene.jobs.section import JobSection, open_page, require
from gaussiandir.scene.panel.path_fields import ask_for_file, ask_for_folder
from gaussiandir.scene.panel.rows_view import RowsView
from gaussiandir.scene.run import Run

_COLUMNS = {"name": "Pair", "status": "Status", "landmark_error": "Error (mm)", "dice": "Dice"}


class CohortSection(JobSection[WorkflowsLogic]):
    def build(self) -> None:
        self.make_collapsible("Cohort", collapsed=True)
        ask = partial(ask_for_file, kinds="Tables (*.csv *.tsv *.txt);;All files (*)")
        self.add_row(
            "Manifest", self.path("manifest", "A table with the columns name, fixed and moving.", "File…", ask)
        )
        self.add_row(
            "Output folder", self.path("cohort_out", "Gets a folder for each pair.", "Folder…", ask_for_folder)
        )
        self.add_preset("cohort_", with_purpose=True)
        button = "Run the cohort", "Register every pair that has no current result in the output folder."
        self.add_button("cohort", button, self._check, self._start, self._finish)
        self.pairs = RowsView(_COLUMNS)
        self.form.addRow(self.pairs.table)

    def about(self) -> object:
        return self.choices.manifest, self.choices.cohort_out, self.chosen_settings("cohort_")

    def forget(self) -> None:
        super().forget()
        self.pairs.show([])

    def _check(self) -> None:
        require(manifest=self.choices.manifest, output_folder=self.choices.cohort_out)

    def _start(self) -> Run[Outcome]:
        choices = self.choices
        return self.logic.start_cohort(choices.manifest, choices.cohort_out, **self.chosen_settings("cohort_"))

    def _finish(self, outcome: Outcome) -> None:
        assert outcome.page is not None
        counts = ", ".join(f"{count} {status}" for status, count in outcome.report["counts"].items() if count)
        self.say([f"Pairs: {counts}. Every column is in “{outcome.nodes['summary'].GetName()}”."], outcome.report)
        self.pairs.show(outcome.report["pairs"])
        open_page(outcome.page)
