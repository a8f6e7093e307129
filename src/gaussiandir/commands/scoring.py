"""`evaluate` and `report`: how good a result is."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.commands import kinds, shared
from gaussiandir.commands.declaration import Command, Option, Summary, Verdict, both_roles
from gaussiandir.errors import InputError
from gaussiandir.io.result_members import QUALITY_PAGE
from gaussiandir.results.summary import jacobian_row, score_rows

_STRUCTURES = "The structures that were drawn on the {} image: a label map, a segmentation or an RTSTRUCT."


def _evaluate(
    result: Path,
    fixed: Path | None = None,
    moving: Path | None = None,
    picture: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
    voxel_indices: bool = False,
    **truth: Any,
) -> tuple[dict[str, Any], str]:
    from gaussiandir.io.atomic import check_writable_file, whole_file
    from gaussiandir.results.evaluate import draw_result, evaluate
    from gaussiandir.results.loading import files_behind, load

    if picture:
        if picture.suffix.lower() != ".png":
            raise InputError(f"The picture {picture} would be a PNG file. End its name in .png.")
        check_writable_file(picture, overwrite=overwrite)
    loaded = load(result, fixed=fixed, moving=moving)
    if picture:  # A result's inputs and members may be PNG files too.
        inputs = [*truth.values(), *filter(None, (fixed, moving)), *files_behind(loaded, result)]
        check_writable_file(picture, overwrite=overwrite, inputs=inputs)
    scores = evaluate(loaded, voxel_indices=voxel_indices, fixed=fixed, moving=moving, **truth)
    if picture:
        with whole_file(picture, overwrite=overwrite) as pending:
            draw_result(loaded, scores, pending, fixed, moving)
    return scores, loaded.status


def _scored(returned: tuple[dict[str, Any], str], given: Mapping[str, Any]) -> Summary:
    scores, status = returned
    if given.get("json"):
        yield json.dumps(scores, indent=2)
    else:
        yield from (*score_rows(scores), jacobian_row(scores["jacobian"]))
    yield Verdict(status, scores["warnings"])


EVALUATE = Command(
    "evaluate",
    "Score a result: landmark error, Dice, surface distances and folding.",
    shared.sized(_evaluate),
    _scored,
    inputs=(
        shared.RESULT,
        *shared.LANDMARKS,
        *both_roles("{}_labels", kinds.LABELS, "", "A label map or a segmentation of the {} image."),
        shared.VOXEL_INDICES,
        *both_roles("{}", kinds.IMAGE, "", "The {} scan of a REG or transform file, or the picture's if it has moved."),
        *shared.VOXEL_SIZES,
    ),
    outputs=(
        Option("json", kinds.SWITCH, "", "Print JSON, with each point's error."),
        Option("picture", kinds.FILE, "", "Draw the images before and after.", "PNG"),
        shared.OVERWRITE,
    ),
    shows_progress=False,
)


def _reported(measures: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    from gaussiandir.quality.summary import measure_rows

    if given.get("json"):
        yield json.dumps(measures, indent=2)
    else:
        yield from measure_rows(measures)
        yield "Saved in", str(given.get("out") or given["result"] / QUALITY_PAGE)
    yield Verdict(measures["status"], measures["warnings"])


QUALITY_REPORT = Command(
    "report",
    "Write a page that estimates a result's error and checks it against AAPM TG-132.",
    lambda json=False, **options: gaussiandir.quality_report(**options),
    _reported,
    inputs=(
        shared.RESULT,
        *both_roles("{}", kinds.IMAGE, "", "The {} image, if it has moved, or for a REG or transform file."),
        *both_roles("{}_mask", kinds.LABELS, "", "The registration's {} mask, if it has moved."),
        *shared.LANDMARKS,
        *both_roles("{}_labels", kinds.LABELS, "{} structures", _STRUCTURES + " They pair up by name or value."),
        Option(
            "target",
            kinds.TEXT,
            "Target",
            "The structure that the planes go through (default a GTV, CTV or PTV, or else the body).",
            "NAME",
        ),
        Option(
            "tolerances",
            kinds.file_of(".toml,.json"),
            "Tolerances",
            "A clinic's own limits, also for single structures, as TOML or JSON.",
        ),
        Option("tolerance", kinds.NUMBER, "", "The limit of all distances (default the largest voxel side).", "MM"),
        Option("least_dice", kinds.NUMBER, "", "The lowest Dice that passes (default 0.8)."),
        Option(
            "grade",
            kinds.TEXT,
            "Reviewer's grade",
            "Your grade after TG-132, from 0 (whole scan aligned) to 4 (not acceptable).",
            choices=tuple("01234"),
        ),
        shared.VOXEL_INDICES,
        Option(
            "swapped",
            kinds.FILE,
            "Swapped REG",
            "A result, a REG file or a transform in the other direction, for the inverse consistency.",
            "DIR",
        ),
        Option(
            "repeats",
            kinds.SWITCH,
            "Register again",
            "A registration the other way round gives the inverse consistency.",
            default=True,
            own_flag="--no-repeats",
            flag_help="Save time: skip the registration the other way round, and so the inverse consistency.",
        ),
        *shared.VOXEL_SIZES,
        Option("threads", kinds.TEXT, "", "Most CPU threads to use.", "N"),
    ),
    outputs=(
        Option("out", kinds.file_of(".html"), "Page", "Where the page goes (default DIR/report.html).", "PAGE.html"),
        Option("distrust_map", kinds.IMAGE, "", "Also save the estimated error, in millimetres on the fixed grid."),
        shared.IDENTIFIERS.but(
            label="Name the patient", help="Show the images' paths, and a DICOM patient's name and ID."
        ),
        Option("json", kinds.SWITCH, "", "Print the measures as JSON."),
        shared.OVERWRITE,
    ),
)
