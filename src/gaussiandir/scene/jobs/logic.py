"""Everything that the panel for DICOM, 4D and cohorts does, for the panel and for the Python console.

Each `start_` method returns a run at once. Other keywords are those of the function of `gaussiandir` that it names.
Nothing is carried through a failed registration, nor is one exported, without `use_failed=True`.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gaussiandir.errors import InputError
from gaussiandir.scene.choices import PathLike, is_path
from gaussiandir.scene.jobs import dicom_nodes, sequence_inputs, sequence_nodes
from gaussiandir.scene.jobs.job import Job, Outcome, whole_path
from gaussiandir.scene.jobs.reporting import ReportingLogic
from gaussiandir.scene.jobs.subject import RegFile, Registration, written_subject
from gaussiandir.scene.jobs.tables import add_table
from gaussiandir.scene.presets import Presets
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import Node, SceneResult
from gaussiandir.settings import preset_names

Paths = PathLike | Sequence[PathLike]


class WorkflowsLogic(ReportingLogic):
    def start_listing(self, fixed: PathLike, moving: PathLike) -> Run[Outcome]:
        """`list_series` of two folders, as the report's "fixed" and "moving"."""
        return self._start_job("listing", lambda _: _scans(fixed, moving), lambda job: Outcome(job.answer()))

    def start_loading(self, fixed: PathLike, moving: PathLike) -> Run[Outcome]:
        """Load two series, given as `FOLDER` or `FOLDER#SERIES`, as the nodes "fixed" and "moving"."""
        return self._start_job("loading", lambda _: _scans(fixed, moving), dicom_nodes.loaded_scans)

    def start(
        self, fixed: PathLike, moving: PathLike, *, preset: str | None = None, **options: Any
    ) -> Run[SceneResult]:
        """`register` two series. Both are loaded, and the result becomes the shown one."""

        def collect(job: Job) -> SceneResult:
            self.result = result = dicom_nodes.registered_scans(job)
            return result

        return self._start_job("registration", lambda _: _scans(fixed, moving) | _preset(preset) | options, collect)

    def start_export(
        self,
        out: PathLike,
        *,
        registration: Registration | None = None,
        overwrite: bool = False,
        use_failed: bool = False,
    ) -> Run[Outcome]:
        """`export_dicom`: the REG file and the warped series."""
        if isinstance(subject := self._subject(registration, needs_dicom=True), RegFile):
            raise InputError("A REG file is DICOM already. Use it as it is.")
        arguments = {"out": whole_path(out), "overwrite": overwrite, "use_failed": use_failed}
        return self._start_about(subject, "export", arguments, lambda job: Outcome(job.answer()))

    def start_contours(
        self, structures: PathLike, out: PathLike, *, registration: Registration | None = None, **options: Any
    ) -> Run[Outcome]:
        """`carry_contours`, with the node "segmentation"."""
        subject = self._subject(registration, needs_dicom=True)
        options |= {"structures": whole_path(structures), "out": whole_path(out)}
        return self._start_about(
            subject, "contours", options, lambda job: dicom_nodes.carried_contours(job.answer(), subject)
        )

    def start_dose(
        self,
        doses: Paths,
        out: PathLike,
        *,
        registration: Registration | None = None,
        add: Paths = (),
        structures: PathLike | None = None,
        **options: Any,
    ) -> Run[Outcome]:
        """`accumulate_dose`, with the node "dose" and, with `structures`, "chart", "histograms" and "figures"."""
        subject = self._subject(registration, needs_dicom=True)
        options |= {"doses": _paths(doses), "add": _paths(add), "out": whole_path(out)}
        options["structures"] = structures and whole_path(structures)
        return self._start_about(subject, "dose", options, lambda job: dicom_nodes.carried_dose(job.answer(), subject))

    def start_sequence(
        self,
        phases: Node | Paths,
        out: PathLike | None = None,
        *,
        reference: str | None = None,
        preset: str | None = None,
        contours: Node | PathLike = None,
        points: Node | PathLike = None,
        **options: Any,
    ) -> Run[Outcome]:
        """`register_sequence` on a sequence node, where `reference` is an index value, or on paths, which are loaded.

        The nodes are "browser", "phases", "transforms", and where they apply "contours", "union", "points",
        "trajectories" and "ventilation". Without `out`, no file is kept.
        """
        sequence = None if is_path(phases) or isinstance(phases, list | tuple) else phases
        place = None if out is None else Path(whole_path(out))

        def prepare(folder: Path) -> dict[str, Any]:
            given = sequence_inputs.written(sequence, reference, contours, points, folder)
            given |= {"phases": _paths(phases)} if sequence is None else {}
            return given | {"out": place or folder / "out", "load_phases": sequence is None} | _preset(preset) | options

        def collect(job: Job) -> Outcome:
            return sequence_nodes.published(job.answer(), place or job.folder / "out", sequence, job.folder)

        return self._start_job(
            "sequence", prepare, collect, needed=None if sequence is None else {"sequence": sequence}
        )

    def start_cohort(
        self, manifest: PathLike, out: PathLike, *, preset: str | None = None, **options: Any
    ) -> Run[Outcome]:
        """`run_cohort`. The report's pairs and the node "summary" have the worst first."""
        options |= {"manifest": whole_path(manifest), "out": (folder := Path(whole_path(out)))}

        def collect(job: Job) -> Outcome:
            summary = job.answer()
            table = add_table(f"{folder.name} summary", summary["pairs"])
            return Outcome(summary, {"summary": table}, folder / "index.html")

        return self._start_job("cohort", lambda _: _preset(preset) | options, collect)

    def _start_about(
        self, subject: Registration, name: str, arguments: dict[str, Any], collect: Callable[[Job], Outcome]
    ) -> Run[Outcome]:
        return self._start_job(
            name, lambda folder: arguments | {"subject": written_subject(subject, folder)}, collect, subject
        )


def _scans(fixed: PathLike, moving: PathLike) -> dict[str, Any]:
    return {"fixed": whole_path(fixed), "moving": whole_path(moving)}


def _paths(given: Any) -> list[str]:
    return [whole_path(path) for path in ([given] if is_path(given) else given)]


def _preset(name: str | None) -> dict[str, Any]:
    """The worker knows only the built-in presets."""
    return {"preset": name} if name is None or name in preset_names() else {"settings": asdict(Presets().load(name))}
