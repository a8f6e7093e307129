"""Running a job, and the one that two panels offer: the quality report."""

import json
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import slicer
import vtk

from gaussiandir.errors import InputError
from gaussiandir.scene import checks, dependencies
from gaussiandir.scene.choices import PathLike, is_path
from gaussiandir.scene.displays.colours import BOTTOM_LEFT, show_legend
from gaussiandir.scene.displays.world import own_points, placement
from gaussiandir.scene.inputs import displayed_mask
from gaussiandir.scene.jobs.job import Job, Outcome, whole_path
from gaussiandir.scene.jobs.subject import Registration, check_result, placed, written_subject
from gaussiandir.scene.module_logic import ModuleLogic
from gaussiandir.scene.node_files import read_volume, write_structures, write_volume
from gaussiandir.scene.nodes import LPS_TO_RAS
from gaussiandir.scene.outputs import colour_scale, published_volume
from gaussiandir.scene.reslice import transformed
from gaussiandir.scene.run import Run
from gaussiandir.scene.scene_result import CARRIED, MASKS, Node, SceneResult

_NO_EVIDENCE = (
    "GaussianDIR carried the {} to their scan, so they are no independent evidence. Give some that were drawn on it."
)


class ReportingLogic(ModuleLogic):
    def start_report(
        self,
        out: PathLike | None = None,
        *,
        registration: Registration | None = None,
        fixed_points: Node | PathLike = None,
        moving_points: Node | PathLike = None,
        fixed_labels: Node | PathLike = None,
        moving_labels: Node | PathLike = None,
        swapped: PathLike | None = None,
        repeats: bool = True,
        identifiers: bool = False,
        overwrite: bool = False,
    ) -> Run[Outcome]:
        """Begin `gaussiandir.quality_report` on the shown result, or on `registration`.

        Points are point lists, and labels are segmentations or label maps; or either are files. Without `out`, the
        page goes into Slicer's temporary folder. The outcome has the `page`, and the node "distrust" if there is a map.
        """
        subject = self._subject(registration, needs_dicom=False)
        page = Path(whole_path(out or Path(slicer.app.temporaryPath, f"GaussianDIR-{uuid.uuid4().hex[:8]}.html")))
        evidence: dict[str, Any] = {"fixed_points": fixed_points, "moving_points": moving_points}
        evidence |= {"fixed_labels": fixed_labels, "moving_labels": moving_labels}
        result = subject if isinstance(subject, SceneResult) else None
        # This worker has no torch, and so cannot run the dense network again.
        repeats = repeats and result is not None and result.report["method"] == "gaussian"

        def prepare(folder: Path) -> dict[str, Any]:
            arguments = {name: _evidence(given, name, subject, folder) for name, given in evidence.items()}
            carried = [name for name, given in evidence.items() if _is_node(given) and given.GetAttribute(CARRIED)]
            masks = _masks(result, folder, are_needed=repeats) if result else None
            return arguments | {
                "subject": written_subject(subject, folder, masks),
                "cautions": [_NO_EVIDENCE.format(name.replace("_", " ")) for name in carried],
                "swapped": swapped and whole_path(swapped),
                **{"out": page, "repeats": repeats, "identifiers": identifiers, "overwrite": overwrite},
            }

        def collect(job: Job) -> Outcome:
            measures, nodes = job.answer(), {}
            if (path := job.folder / "distrust.nrrd").is_file():
                name = result.transform.GetName() if result else "REG file"
                nodes["distrust"] = published_volume(read_volume(path), f"{name} distrust")
                colour_scale(nodes["distrust"], "Inferno", 0, measures["tolerance"])
                show_legend(nodes["distrust"], "mm", BOTTOM_LEFT)
            return Outcome(measures, nodes, page)

        return self._start_job("report", prepare, collect, subject)

    def _subject(self, registration: Registration | None, *, needs_dicom: bool) -> Registration:
        if (subject := registration or self.result) is None:
            raise InputError("There is no result yet. Register two scans first.")
        if isinstance(subject, SceneResult):
            check_result(subject, needs_dicom=needs_dicom)
        return subject

    def _start_job(
        self,
        name: str,
        prepare: Callable[[Path], Mapping[str, Any]],
        collect: Callable[[Job], Any],
        subject: Registration | None = None,
        needed: Mapping[str, Node] | None = None,
    ) -> Run[Any]:
        self._check_idle()
        checks.check_loaded("dirworkflowscli")
        dependencies.ensure_installed(extra="workflows")
        job = Job(name, prepare)
        needed = {"result": subject.transform} if isinstance(subject, SceneResult) else needed or {}
        return self._watch(Run(job, needed, lambda: collect(job), lambda _: None))


def _is_node(given: object) -> bool:
    return given is not None and not is_path(given)


def _evidence(given: Any, name: str, subject: Registration, folder: Path) -> Any:
    if not _is_node(given):
        return given and whole_path(given)
    role = name.replace("_", " ")
    checks.check_in_scene(given, f"choice of {role}")
    if name.endswith("points"):
        return (transformed(placed(given, subject), own_points(given, role)) * LPS_TO_RAS).tolist()
    return write_structures(given, placed(given, subject), folder / name)


def _masks(result: SceneResult, folder: Path, *, are_needed: bool) -> dict[str, Path]:
    """Those that it was registered with."""
    files = {}
    for role, key in MASKS.items():
        mask, segment = result.transform.GetNodeReference(key), result.transform.GetAttribute(key)
        if mask is not None and segment:
            shown = displayed_mask(mask, placement(mask, result), json.loads(segment), role)
            files[role] = write_volume(shown, vtk.vtkGeneralTransform(), folder / f"{role}_mask.nrrd")
        elif segment and are_needed:
            raise InputError(f"The {role} mask was deleted, so the run cannot be repeated. Untick Register again.")
    return files
