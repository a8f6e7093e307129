"""Registering a sequence, from its phases to the folder of results."""

import os
import warnings
from dataclasses import replace
from typing import Any

from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.gaussian.plan import Plan
from gaussiandir.gaussian.preparation import Input, prepare
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.dicom.series import split_series
from gaussiandir.io.images import ImageSource
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.settings import Settings
from gaussiandir.workflows.configure import SettingsSource, configured
from gaussiandir.workflows.dicom.series import survey_tags
from gaussiandir.workflows.inputs import check_scan
from gaussiandir.workflows.point_pairs import PointSource
from gaussiandir.workflows.sequence.chain import Chain, least_like
from gaussiandir.workflows.sequence.folder import OWNED, SequenceFolder
from gaussiandir.workflows.sequence.phases import Phase, SequenceSource, listed, read_cycle


def _plan_for(reference: Phase, farthest: Phase, settings: Settings) -> Plan:
    """One plan for all phases, chosen on the two that differ most."""
    subjects = "same" if settings.subjects == "auto" else settings.subjects
    settings = replace(settings, prealign="none", subjects=subjects, discrete_search="off")
    fixed, moving = (Input(phase.volume, tags=survey_tags(phase.series)) for phase in (reference, farthest))
    try:
        return prepare(fixed, moving, settings, Progress()).plan
    except InputError as error:
        raise InputError(f"With phase {reference.name} fixed and {farthest.name} moving: {error}") from error


def register_sequence(
    phases: SequenceSource,
    out: str | os.PathLike[str],
    *,
    reference: str | int | os.PathLike[str] | None = None,
    preset: str | None = None,
    settings: SettingsSource | None = None,
    mask: ImageSource | None = None,
    contours: ImageSource | None = None,
    points: PointSource | None = None,
    lungs: ImageSource | None = None,
    closed: bool = True,
    slices_are_phases: bool = False,
    identifiers: bool = False,
    use_failed: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Register every phase to the `reference` phase (by name; the first unless given), and write the folder `out`.

    `phases` is a 4D file or image, a folder that holds all phases, or a list of paths or SimpleITK images.
    `mask` (where to compare), `contours` (a label map, a .seg.nrrd or an RTSTRUCT), `points` and `lungs` (where to map
    ventilation; found in CT unless given) all belong to the reference phase.
    `closed` says that the first phase follows the last. `slices_are_phases` reads a 3D image as 2D frames.
    Settings, `progress` and `cancel` are those of `register`, but there is no linear stage.
    The phases' paths are stored only with `identifiers`, and only `use_failed` carries anything to a failed phase.
    Returns what `out`/sequence.json holds, whose paths are relative to `out`.
    """
    preset, chosen = configured(preset, settings, changes)
    if "prealign" in changes and chosen.prealign not in ("none", "auto"):
        raise InputError("The phases of one scan are aligned already. Leave prealign out.")
    if chosen.transform != "deformable":
        raise InputError("The phases of one scan are aligned already, and only deform. Leave transform out.")
    if "discrete_search" in changes and chosen.discrete_search == "on":
        raise InputError("Each phase starts from its neighbour, and needs no search. Leave discrete_search out.")
    sources = listed(phases)
    given = [*sources, settings, mask, contours, points, lungs]
    files = [split_series(each)[0] for each in given if isinstance(each, str | os.PathLike)]
    check_writable_folder(out, overwrite=overwrite, owned=OWNED, inputs=files)
    job = Progress(progress, cancel)
    with limited_threads(chosen.threads):
        cycle = read_cycle(sources, slices_are_phases, job.part(0, 0.1, "Reading the phases"))
        fixed = cycle.named(reference)
        for phase in cycle.phases:
            check_scan(phase.volume, f"phase {phase.name}")
        farthest = least_like(fixed, cycle.phases)
        plan = _plan_for(fixed, farthest, chosen)
        folder = SequenceFolder(
            cycle, fixed, contours, points, lungs, plan, identifiers=identifiers, use_failed=use_failed
        )
        with whole_folder(out, overwrite=overwrite, owned=OWNED) as staging:
            chain = Chain(cycle.phases, fixed, preset, plan, mask, farthest.volume)
            for phase, result in chain.results(closed, job.part(0.1, 0.9, "Registering")):
                folder.add(phase, result, staging)
            summary = folder.finish(staging, {"closed": closed, "preset": preset}, job.part(0.9, 1, "Writing"))
            job.part(1, 1, "Done")
    for message in summary["warnings"]:
        warnings.warn(message, RegistrationWarning, stacklevel=2)
    return summary
