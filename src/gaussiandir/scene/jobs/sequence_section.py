"""A 4DCT or a cine MRI."""

from typing import Any

import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.jobs.job import Outcome
from gaussiandir.scene.jobs.logic import WorkflowsLogic
from gaussiandir.scene.jobs.report_section import show_over
from gaussiandir.scene.jobs.section import STRUCTURES, JobSection
from gaussiandir.scene.jobs.sequence_inputs import check_sequence, index_values
from gaussiandir.scene.panel.path_fields import ask_for_file, ask_for_folder
from gaussiandir.scene.panel.show_section import POINT_LISTS
from gaussiandir.scene.run import Run


class SequenceSection(JobSection[WorkflowsLogic]):
    def build(self) -> None:
        self.make_collapsible("4DCT and cine MRI", collapsed=True)
        self.add_row("Sequence", self.node("sequence", ["vtkMRMLSequenceNode"], "A sequence of volumes."))
        tip = "A folder that holds all phases, as DICOM or as numbered images. They are loaded afterwards."
        self.add_row("Or a folder", self.path("phases", tip, "Folder…", ask_for_folder))
        tip = "The phase that the others are registered to, and on which the contours and points were drawn."
        self._typed_reference = self.line("reference", tip, "its name or number; else the first")
        self.add_row("Reference phase", self._typed_reference, self.menu("reference", tip, self._phases))
        self.add_preset("sequence_", with_purpose=False)
        self.add_row("Contours", self.node("contours", STRUCTURES, "Optional: structures to carry to every phase."))
        tip = "The reference phase's RTSTRUCT, in place of contours in the scene."
        self.add_row("Or an RTSTRUCT", self.path("contours_file", tip, "File…", ask_for_file, "optional"))
        self.add_row("Points", self.node("points", POINT_LISTS, "Optional: points to follow through the phases."))
        out = self.path("sequence_out", "Keeps every phase's result.", "Folder…", ask_for_folder, "optional")
        self.add_row("Result folder", out, self.box("overwrite_sequence", "Replace", "Replace a result there."))
        self.form.addRow(self.box("closed", "The first phase follows the last", "As in a breath or a heartbeat."))
        button = "Register the phases", "Register every phase to the reference."
        self.add_button("sequence", button, self._check, self._start, self._finish)

    def refresh(self) -> None:
        super().refresh()
        has_node = self.choices.sequence is not None
        self.fields["reference"].visible, self._typed_reference.visible = has_node, not has_node
        self._typed_reference.enabled = self.logic.running is None

    def about(self) -> object:
        return self.choices.sequence, self.choices.phases

    def select(self, **changes: Any) -> None:
        """A sequence and a folder replace each other, and either drops the reference."""
        if "sequence" in changes or "phases" in changes:
            changes = {"sequence": None, "phases": "", "reference": ""} | changes
        super().select(**changes)

    def _phases(self) -> dict[str, str]:
        if (sequence := self.choices.sequence) is None or not sequence.IsA("vtkMRMLSequenceNode"):
            return {}
        return {value: f"{value} {sequence.GetIndexUnit()}".strip() for value in index_values(sequence)}

    def _check(self) -> None:
        choices = self.choices
        if choices.sequence is not None:
            check_sequence(choices.sequence)
            if choices.reference not in self._phases():
                raise InputError("Choose the reference phase.")
        elif not choices.phases.strip():
            raise InputError("Choose a sequence, or a folder of phases.")
        if choices.contours is not None and choices.contours_file.strip():
            raise InputError("Choose contours in the scene or an RTSTRUCT, and not both.")

    def _start(self) -> Run[Outcome]:
        choices = self.choices
        return self.logic.start_sequence(
            choices.phases if choices.sequence is None else choices.sequence,
            choices.sequence_out.strip() or None,
            reference=choices.reference or None,
            preset=choices.sequence_preset or None,
            contours=choices.contours_file.strip() or choices.contours,
            points=choices.points,
            closed=choices.closed,
            overwrite=choices.overwrite_sequence,
        )

    def _finish(self, outcome: Outcome) -> None:
        summary, nodes = outcome.report, outcome.nodes
        self.select(overwrite_sequence=False)  # Consent to replace is for one run.
        show_over(self.logic, nodes["browser"].GetProxyNode(nodes["phases"]))
        if slicer.app.layoutManager() is not None:
            slicer.modules.sequences.showSequenceBrowser(nodes["browser"])
        lines = [f"Registered to phase {summary['reference']}. Press play in the Sequences toolbar."]
        added = (nodes[what].GetName() for what in nodes if what not in ("browser", "phases"))
        lines.append(f"New in the scene: {', '.join(added)}.")
        for status in ("failed", "doubtful"):
            if names := [row["name"] for row in summary["phases"] if row["status"] == status]:
                lines.append(f"{status.upper()}: phase {', '.join(names)}.")
        self.say(lines, summary)
