"""Carrying doses to one scan, and adding them there."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.atomic import check_writable_folder, whole_folder
from gaussiandir.io.dicom.names import folded
from gaussiandir.io.grid_record import describe_grid
from gaussiandir.io.images.image_files import ImageSource, write_image
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.radiotherapy.dose.courses import Course, fractionated_courses, plain_courses
from gaussiandir.radiotherapy.dose.effect import AlphaBeta, Effect, asked_effect
from gaussiandir.radiotherapy.dose.histogram_files import write_histograms
from gaussiandir.radiotherapy.dose.histograms import Accumulation
from gaussiandir.radiotherapy.dose.metrics import checked_levels
from gaussiandir.radiotherapy.dose.ranges import ASSUMED_PERCENTILE, Errors, estimate_errors
from gaussiandir.radiotherapy.dose.sources import OTHER, dose_type
from gaussiandir.radiotherapy.dose.terms import File, Term, frame_levels, kept_share, read_terms, sum_grid, warped_dose
from gaussiandir.radiotherapy.dose.tissues import Tissues
from gaussiandir.radiotherapy.dose.writer import summation_of, write_dose
from gaussiandir.radiotherapy.ownership import drawn_on, owner, structures_claim
from gaussiandir.radiotherapy.pair import Record, RegisteredPair, announced
from gaussiandir.radiotherapy.structures.contour_stack import ContourStack, StructureSet
from gaussiandir.radiotherapy.structures.rtstruct import read_structure_set
from gaussiandir.results.loading import ResultSource
from gaussiandir.results.result import Space, check_space

FILES = {"rtdose": "dose.dcm", "image": "dose.nrrd", "table": "dvh.csv", "picture": "dvh.png"}
SUMMARY = "dose.json"
_OWNED = (*FILES.values(), SUMMARY)
_NOTABLE_LOSS_PERCENT = 1


def accumulate_dose(
    result: ResultSource | Sequence[ResultSource],
    doses: File | Sequence[File],
    out: str | os.PathLike[str],
    *,
    to: Space | None = None,
    add: File | Sequence[File] = (),
    weights: Sequence[float] | None = None,
    fractions: int | Sequence[int] | None = None,
    alpha_beta: AlphaBeta | None = None,
    bed: bool = False,
    structures: File | None = None,
    structures_on: Space | None = None,
    only: Sequence[str] | None = None,
    vx: float | Sequence[float] = (),
    ranges: bool = True,
    grid: File | None = None,
    fixed: ImageSource | None = None,
    moving: ImageSource | None = None,
    overwrite: bool = False,
    identifiers: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
) -> dict[str, Any]:
    """Carry RTDOSE files to the other scan, and sum them with those in `add`, which are there already.

    `result` is one registration for all `doses` or one for each. `weights` multiply `doses` and then `add`.
    With the `fractions` that each course's files hold, and `alpha_beta` in gray, each course is converted to EQD2, or
    with `bed` to BED, before it is weighted and summed. `alpha_beta=[3, "PTV=10"]` or `{"": 3, "PTV": 10}` gives a
    structure its own. An RTSTRUCT of either scan, as `structures`, gives dose-volume histograms, with the volumes that
    get at least the doses `vx`, and with the `ranges` that the error map implies. `grid` is an RTDOSE or an image whose
    voxels the sum takes. The rest is as in `carry_contours`. Returns what `out`/dose.json holds, with whole paths.
    The file has the doses' paths, which may name the patient, only with `identifiers`.
    """
    for space in filter(None, (to, structures_on)):
        check_space(space)
    (asked, cautions), vx = asked_effect(fractions, alpha_beta, bed), checked_levels(_listed(vx))
    needs = {"only": only, "structures_on": structures_on, "vx": vx, "alpha_beta": asked and asked.structures}
    if structures is None and (needy := next(filter(needs.get, needs), None)):
        raise InputError(f"`{needy}` is about a structure set here. Give one with `structures`.")
    job = Progress(progress, cancel).part(0, 1, "Reading")
    scans = {"fixed": fixed, "moving": moving}
    terms, record = read_terms(_listed(result), _listed(doses), _listed(add), weights, to, scans)
    if asked:
        record.notes.extend(cautions)
        courses = fractionated_courses(terms, _listed(fractions), asked, record.notes)
    else:
        courses, held = plain_courses(terms, record.notes)
    effect = asked or held
    found = None if structures is None else read_structure_set(structures)
    inputs = [*(term.dose.path for term in terms), *(file for pair in record.pairs for file in pair.files)]
    inputs += [Path(path) for path in (found and found.path, grid) if path]
    check_writable_folder(out, overwrite=overwrite, owned=_OWNED, inputs=inputs)
    drawn_in, stacks = _stacks(found, record, structures_on, only) if found else ("", [])
    tissues = _tissues(asked, found, record, drawn_in)
    onto = sum_grid(terms, record, grid)

    total, parts, warping = Volume(np.zeros(onto.shape, np.float32), onto), [], job.part(0.05, 0.3, "Carrying")
    ratios = tissues.on(onto, record)
    for index, course in enumerate(courses):
        part = _carried(course, onto, record.to, warping.part(index / len(courses), (index + 1) / len(courses)))
        np.add(total.array, course.converted(part.array, effect, ratios), out=total.array)
        parts += [part] if stacks else []
    unit = "Gy" if terms[0].dose.header.DoseUnits == "GY" else "relative"
    quantity = effect.quantity if effect else dose_type(terms[0].dose.header).lower()
    content: dict[str, Any] = {"quantity": quantity, "unit": unit}
    content |= {"alpha_beta": effect and effect.alpha_beta, "alpha_beta_of": effect.structures if effect else {}}
    content |= {"max": float(total.array.max()), "grid": describe_grid(onto)}
    errors: dict[RegisteredPair, Errors] = {}
    content["range_notes"] = []
    if stacks and ranges:
        errors, reasons = estimate_errors(record.pairs, scans, job.part(0.3, 0.55, "Estimating the error"))
        content["range_notes"] = reasons + _range_notes(courses, errors)
    course_of = {number: course for course in courses for number in course.numbers}
    described = [
        _described(term, number, total, record) | _course_facts(course_of[number], errors)
        for number, term in enumerate(terms, 1)
    ]
    content["doses"] = described if identifiers else [each | {"path": None} for each in described]

    with whole_folder(out, overwrite=overwrite, owned=_OWNED) as staging:
        files = staging / FILES["table"], staging / FILES["picture"]
        counting = job.part(0.55, 0.9, "Histograms" if stacks else "Carrying")
        accumulation = Accumulation(courses, parts, effect, errors, record)
        content["histograms"] = stacks and write_histograms(stacks, tissues, accumulation, vx, unit, files, counting)
        job.part(0.9, 1, "Writing")
        write_image(total, staging / FILES["image"])
        levels = None if grid else frame_levels(terms, record.target.slicing, onto)
        _write_dicom(total, levels, terms, effect, record, staging / FILES["rtdose"])
        summary = record.write(staging / SUMMARY, FILES, **content)
        job.part(1, 1, "Writing")
    return announced(summary | {"doses": described}, Path(out))


def _listed(given: object) -> list[Any]:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return list(given) if isinstance(given, list | tuple) else [given]


def _stacks(
    found: StructureSet, record: Record, said: str | None, only: Sequence[str] | None
) -> tuple[str, list[tuple[str, ContourStack]]]:
    how = "Say which it was drawn on, with `structures_on='fixed'` or `structures_on='moving'`"
    space, doubts = owner(structures_claim(found), record.pairs[0], said, how, "Check `structures_on`")
    drawn, left_out = drawn_on(found, record.pairs[0].scans[space], only)
    record.notes.extend(doubts + left_out)
    record.inherit("The structure set", found.header)
    if not (stacks := [(structure.name, stack) for structure, stack in drawn if stack]):
        raise InputError(f"A histogram needs closed contours, and {found.path} gives none. Choose other structures.")
    return space, stacks


def _tissues(effect: Effect | None, found: StructureSet | None, record: Record, space: str) -> Tissues:
    if not (effect and effect.structures and found):
        return Tissues((effect and effect.alpha_beta) or 0, [], space)
    drawn = drawn_on(found, record.pairs[0].scans[space], list(effect.structures))[0]
    stacks = [(structure.name, stack) for structure, stack in drawn if stack]
    if flat := [name for name in effect.structures if folded(name) not in [folded(each) for each, _ in stacks]]:
        raise InputError(f"{flat[0]} has no volume on its scan, so it can have no `alpha_beta`. Leave it out.")
    return Tissues.of(effect, stacks, space)


def _carried(course: Course, onto: Grid, to: str, progress: Progress) -> Volume:
    values, count = np.zeros(onto.shape, np.float32), len(course.terms)
    for index, term in enumerate(course.terms):
        values += warped_dose(term, onto, to, progress.part(index / count, (index + 1) / count)).array
    return Volume(values, onto)


def _course_facts(course: Course, errors: Mapping[RegisteredPair, Errors]) -> dict[str, Any]:
    assumed = errors[course.pair].assumed if course.pair and course.pair in errors else None
    return {"course": course.numbers[0], "fractions": course.fractions, "assumed_error_mm": assumed}


def _range_notes(courses: Sequence[Course], errors: Mapping[RegisteredPair, Errors]) -> list[str]:
    if not errors:
        return []
    notes = [
        "A range takes at each place the least and the greatest dose within the estimated error. Where the error is "
        f"unknown, it is taken as {' or '.join(dict.fromkeys(f'{each.assumed:.1f}' for each in errors.values()))} mm, "
        f"the {ASSUMED_PERCENTILE}th percentile of the rest."
    ]
    for course in courses:
        if any(len(each.route) > bool(course.pair) for each in course.contributions):
            notes.append(f"Dose {course.numbers[0]} was carried before, and that error is in no range.")
    return notes


def _described(term: Term, number: int, total: Volume, record: Record) -> dict[str, Any]:
    kept = 100 * kept_share(term, total.grid, record.to)
    if kept < 100 - _NOTABLE_LOSS_PERCENT:
        record.notes.append(
            f"{100 - kept:.0f}% of the integral dose of dose {number} is not in the sum: it lies or lands beyond a "
            "scan or the sum's grid, or where the registration is undefined."
        )
    facts = {"weight": term.weight, "carried": bool(term.pair), "max": term.weight * float(term.dose.values.max())}
    return {"path": str(term.dose.path.absolute()), **facts, "kept_percent": kept}


def _write_dicom(
    total: Volume, levels: np.ndarray | None, terms: Sequence[Term], effect: Effect | None, record: Record, path: Path
) -> None:
    if record.target.series is None or not record.target.can_be_referred_to:
        record.note_no_dicom("RTDOSE")
        return
    headers = [term.dose.header for term in terms]
    what = f"Sum of {len(terms)} doses, {record.done}" if len(terms) > 1 else f"{record.done.capitalize()} dose"
    weighted = ", weighted" * any(term.weight != 1 for term in terms)
    description = f"{record.caution(headers)}{f'{effect.brief}: ' if effect else ''}{what}{weighted}"
    contributions = [each for term in terms for each in term.contributions]
    if summation_of(contributions, headers).DoseSummationType == OTHER:
        record.notes.append(
            "No summation type of DICOM's is true of this dose, or no source names its plan, so its type is OTHER. "
            "Some planning systems will not import that."
        )
    write_dose(
        total,
        levels,
        headers,
        contributions,
        record.target.series,
        path,
        description=description,
        is_rigid=record.is_rigid,
        effect=effect,
    )
