"""Each job of the panels: one workflow, and the files that Slicer loads of it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gaussiandir
from gaussiandir.cli.batch_job_subject import opened
from gaussiandir.errors import FAILED_REFUSAL, InputError
from gaussiandir.io.dicom.series import open_series
from gaussiandir.io.images.image_files import write_image
from gaussiandir.io.images.itk import volume_of
from gaussiandir.io.result_members import GAUSSIANS, TRANSFORM
from gaussiandir.progress import Progress, ProgressCallback
from gaussiandir.results.dicom.series import patient_warning
from gaussiandir.results.report import ROLES

if TYPE_CHECKING:
    from gaussiandir.results.result import Result

Answer = dict[str, Any]


def _listing(_: Path, progress: ProgressCallback, **folders: str) -> Answer:
    progress(0, "Reading the folders")
    found = {folder: gaussiandir.list_series(folder) for folder in set(folders.values())}
    return {role: found[folder] for role, folder in folders.items()}


def _loading(folder: Path, progress: ProgressCallback, **sources: str) -> Answer:
    progress(0, "Reading the scans")
    scans = {role: open_series(sources[role], f"{role} image") for role in ROLES}
    for role, series in scans.items():
        write_image(series.read(), folder / f"{role}.nrrd")
    named = {role: {"source": each.source, "name": each.description or each.modality} for role, each in scans.items()}
    return {"scans": named, "warnings": patient_warning(*scans.values())}


def _registration(folder: Path, progress: ProgressCallback, fixed: str, moving: str, **options: Any) -> Answer:
    from gaussiandir.cli.batch_outputs import result_writers
    from gaussiandir.results.control_points import write_control_points

    loaded = _loading(folder, progress, fixed=fixed, moving=moving)
    result = gaussiandir.register(fixed, moving, progress=progress, **options)
    assert result.gaussians is not None
    result_writers(result)["outputTransform"](folder / TRANSFORM)
    write_image(volume_of(result.warped), folder / "warped.nrrd")
    write_control_points(result.gaussians, folder / GAUSSIANS)
    return loaded | result.report


def _report(folder: Path, progress: ProgressCallback, subject: Answer, cautions: list[str], **options: Any) -> Answer:
    from gaussiandir.quality.repeats import why_not_repeated
    from gaussiandir.radiotherapy.structures.masks import is_structure_set

    # An RTSTRUCT would not follow a volume that was moved in the scene.
    has_rtstruct = any(is_structure_set(options[f"{role}_labels"]) for role in ROLES)
    result, scans = opened(subject, folder, needs_dicom=has_rtstruct)
    result.report["warnings"] += cautions
    has_map = options.get("swapped") or (options["repeats"] and not why_not_repeated(result.report))
    distrust = folder / "distrust.nrrd" if has_map else None
    return gaussiandir.quality_report(result, distrust_map=distrust, progress=progress, **(scans | options))


def _carrier(subject: Answer, folder: Path, options: Answer) -> tuple["Result", Answer]:
    """The result that a job carries things through, and the workflow's keywords."""
    result, scans = opened(subject, folder, needs_dicom=True)
    if not options.pop("use_failed", False) and result.status == "failed":
        raise InputError(FAILED_REFUSAL)
    return result, scans | options


def _export(folder: Path, progress: ProgressCallback, subject: Answer, out: str, **options: Any) -> Answer:
    progress(0, "Reading the scans")
    result, keywords = _carrier(subject, folder, options)
    progress(0.3, "Writing DICOM")
    gaussiandir.export_dicom(result, out, **keywords)
    return {"status": result.status, "warnings": result.warnings}


def _contours(folder: Path, progress: ProgressCallback, subject: Answer, **options: Any) -> Answer:
    result, keywords = _carrier(subject, folder, options)
    return gaussiandir.carry_contours(result, progress=progress, **keywords)


def _dose(folder: Path, progress: ProgressCallback, subject: Answer, **options: Any) -> Answer:
    result, keywords = _carrier(subject, folder, options)
    return gaussiandir.accumulate_dose(result, progress=progress, **keywords)


def _sequence(folder: Path, progress: ProgressCallback, phases: Any, load_phases: bool, **options: Any) -> Answer:
    from gaussiandir.sequence.phases import listed, read_cycle

    summary = gaussiandir.register_sequence(phases, progress=progress, **options)
    if load_phases:
        progress(0.99, "Passing the phases to Slicer")
        for number, phase in enumerate(read_cycle(listed(phases), False, Progress()).phases):
            write_image(phase.volume, folder / f"phase{number}.nrrd")
    return summary


def _cohort(_: Path, progress: ProgressCallback, **options: Any) -> Answer:
    from gaussiandir.cohort.page import worst_first

    summary = gaussiandir.run_cohort(progress=progress, **options)
    status = next((each for each in ("error", "failed", "doubtful") if summary["counts"][each]), "ok")
    return summary | {"status": status.replace("error", "failed"), "pairs": worst_first(summary["pairs"])}


JOBS: dict[str, Callable[..., Answer]] = {
    "listing": _listing,
    "loading": _loading,
    "registration": _registration,
    "report": _report,
    "export": _export,
    "contours": _contours,
    "dose": _dose,
    "sequence": _sequence,
    "cohort": _cohort,
}
