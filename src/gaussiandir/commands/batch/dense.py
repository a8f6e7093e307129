"""DenseDeformCLI, which registers two volumes or opens an earlier result, and DenseTrainCLI."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gaussiandir
from gaussiandir.commands import kinds, shared
from gaussiandir.commands.batch.gaussian import OUTPUT_REPORT, OUTPUT_TRANSFORM, OUTPUT_VOLUMES, RETURNED, SECONDS
from gaussiandir.commands.batch.module import NOTICE, BatchModule, Group, flagged, settings_group
from gaussiandir.commands.batch.request import KEEP_FAILED, TEMPORARY_FOLDER, Request, concluded, started, until
from gaussiandir.commands.declaration import Option, Summary, both_roles, setting_options
from gaussiandir.commands.dense import DENSE_REGISTER, DENSE_TRAIN
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.errors import InputError
from gaussiandir.io.result_members import EXTRA_MEMBERS, PREVIEW_IMAGES, RESULT_FILES
from gaussiandir.progress import Progress
from gaussiandir.results.summary import report_rows, training_rows

if TYPE_CHECKING:
    from gaussiandir.geometry.grid import Volume
    from gaussiandir.results.result import Result

_COMPUTED = 0.97
_SCORES = {"correlation": "Correlation", "mutual_information": "Mutual information"}
_STAGE_SCORES = {
    (stage, score): Option(
        f"{score}_{stage}", kinds.DECIMAL, f"{label} {stage}", f"{label} over every fixed voxel, {stage}."
    )
    for score, label in _SCORES.items()
    for stage in ("before", "prealigned", "after")
}
# A moving volume may be far larger than the fixed one, which decides how the result is stored.
_ALWAYS_FITS_VOXELS = 100_000_000


def _register(request: Request) -> Summary:
    DenseSettings().updated(request.changes)  # A mistake here need not wait for torch.
    folder, sources = request.get("out"), _sources(request)
    if not sources and folder is None:
        raise InputError("Give a fixed and a moving volume to register, or a resultFolder to open.")
    if not request.outputs and folder is None:
        raise InputError("No output was chosen. Give at least one, such as resultFolder or outputTransform.")
    if sources:
        request.check_packages("dense", "The dense network", needs_torch=True)
    whole = started()

    from gaussiandir.commands.batch import outputs  # It loads Numba, which a mistake need not wait for.

    kept = {f"the {role} volume": path for role, path in sources.items()}
    kept |= {f"the result's {name}": folder / name for name in (*RESULT_FILES, *EXTRA_MEMBERS) if folder}
    outputs.check_outputs(request, kept | ({"the model": Path(request.get("model"))} if request.get("model") else {}))
    if sources:
        outputs.check_output_grids(request, sources)
        # A job that resumes knows a file by its name and time, and voxels as such.
        fixed, moving = (request.source(path, f"{role} image") if folder else path for role, path in sources.items())
        chosen = request.chosen(*(DENSE_REGISTER.options.keys() - sources))
        result = gaussiandir.register_dense(fixed, moving, progress=until(whole, _COMPUTED), **chosen)
    else:
        result = gaussiandir.load(folder)
    if result.report.get("method") != "dense":
        raise InputError(f"{folder} holds another method's result. Load its transform.h5 with Add Data.")
    cautions = result.warnings
    if result.status != "failed" or request.get("keep_failed"):
        cautions = _write_what_fits(request, result, sources, whole)
    yield from report_rows(result.report)
    yield from concluded(request, result.status, cautions, f"nothing but {folder}" if folder and sources else "nothing")


def _sources(request: Request) -> dict[str, Path]:
    """Both volumes by their roles, or neither."""
    sources = {}
    for role in ("fixed", "moving"):
        volume, path = request.get(role), request.get(f"{role}_path")
        if volume and path:
            raise InputError(f"Both {role}Volume and {role}Path were given. Give one of them.")
        if source := volume or path:
            sources[role] = source
    if len(sources) == 1:
        raise InputError(f"Only the {min(sources)} volume was given. Give a fixed and a moving volume.")
    return sources


def _write_what_fits(request: Request, result: "Result", sources: Mapping[str, Path], whole: Progress) -> list[str]:
    """All of a small result, and the preview of a large one. Returns the warnings."""
    from gaussiandir.commands.batch import outputs
    from gaussiandir.io.images.image_files import write_image

    outputs.check_outputs(request, {f"the registered {path}": path for path in result.facts.files})
    folder, cautions, wanted = request.get("out"), list(result.warnings), dict(request.outputs)
    images = {role: sources.get(role) or result.facts.scan(role).path for role in ("fixed", "moving")}
    result, folder = result.preview() or (result, folder)
    report, writers = result.report, outputs.result_writers(result, identifiers=bool(request.get("identifiers")))
    if is_reduced := result.facts.preview:
        images = {role: folder / name for role, name in PREVIEW_IMAGES.items()} if folder else images
        cautions += ["The outputs are on a reduced level. The result folder has the full result."] * bool(wanted)
    for role, source in images.items():
        if (name := f"output_{role}") in wanted:
            try:
                writers[name] = partial(write_image, _image_to_view(report, role, source))
            except InputError as error:
                cautions.append(f"{request.name(name)} was left out. {error}")
                del wanted[name]
    returned = outputs.returned_values(request, report, cautions)
    returned |= {"seconds": report["timings"]["total"], "level": "reduced" if is_reduced else "full"}
    for stage, scores in report["intensity"].items():
        returned |= {_STAGE_SCORES[stage, score].parameter: scores[score] for score in _SCORES}
    outputs.write_together(replace(request, outputs=wanted), writers, returned, whole, _COMPUTED)
    return cautions


def _image_to_view(report: Mapping[str, Any], role: str, source: Path | str | None) -> "Volume":
    from gaussiandir.dense.levels import small_copy
    from gaussiandir.io.images.image_files import open_image
    from gaussiandir.results.report import Report

    if source is None:
        raise InputError(f"The {role} image has no known place on this computer.")
    scan = Report(report).scan(role)
    volume = open_image(source, f"{role} image", (1000 * scan.grid.spacing[::-1]).tolist())
    if not volume.grid.matches(scan.grid):
        raise InputError(f"{source} is no longer the image that was registered.")
    most_voxels = max(math.prod(report["fixed"]["size"]), _ALWAYS_FITS_VOXELS)
    if math.prod(volume.grid.shape) > most_voxels:
        return small_copy(volume, most_voxels)
    if not scan.recognises(whole := volume.read()):
        raise InputError(f"{source} is no longer the image that was registered.")
    return whole


DENSE_PATHS = both_roles(
    "{}_path",
    kinds.FOLDER,
    "{} path",
    "The {} volume as a file or a folder, which Slicer need not load. Add #2 for the second channel.",
    metavar="PATH",
)
DENSE_BATCH = BatchModule(
    "DenseDeformCLI",
    "Dense Deformation Batch",
    f"Registration of volumes of any size tile by tile, with Gaussian control points or a network. {NOTICE}",
    "[OPTION ...] --fixedPath PATH --movingPath PATH --resultFolder PATH",
    (
        Group(
            "Inputs",
            "Give each volume as a node or as a path. With neither volume, the result in the result folder is opened.",
            flagged(
                DENSE_REGISTER["fixed"],
                DENSE_REGISTER["moving"],
                *DENSE_PATHS,
                shared.VOXEL_SIZE,
                *(size.but(label=size.keyword.replace("_", " ").capitalize()) for size in shared.ROLE_VOXEL_SIZES),
                DENSE_REGISTER["model"],
            ),
            "input",
        ),
        Group(
            "Outputs",
            "Choose at least one. Of a large result, all but the folder are on a reduced level.",
            (
                DENSE_REGISTER["out"].but(own_parameter="resultFolder"),
                OUTPUT_TRANSFORM,
                *OUTPUT_VOLUMES.values(),
                OUTPUT_REPORT,
                *both_roles("output_{}", kinds.IMAGE, "{} volume to view", "The {} image, reduced if it is large."),
            ),
            "output",
        ),
        Group("Saving", "When to write the outputs.", (shared.OVERWRITE, shared.IDENTIFIERS, KEEP_FAILED)),
        Group("Computer", "Where the work is done.", (DENSE_REGISTER["memory"], TEMPORARY_FOLDER, *shared.CLUSTER)),
        settings_group(setting_options(DenseSettings)),
    ),
    _register,
    (
        *RETURNED.values(),
        SECONDS,
        Option("level", kinds.TEXT, "Level", "Of the outputs: full or reduced."),
        *_STAGE_SCORES.values(),
    ),
    extra=lambda _: "dense",
)


def _train(request: Request) -> Summary:
    TrainingSettings().updated(request.changes)
    if "out" not in request.outputs:
        raise InputError("Give outputModel, the file for the trained network.")
    paths = [request.inputs["volume"]] if "volume" in request.inputs else []
    paths += _listed(request.inputs["volume_list"]) if "volume_list" in request.inputs else []
    request.check_packages("dense", "The dense network", needs_torch=True)
    whole = started()

    from gaussiandir.commands.batch import outputs
    from gaussiandir.results.report import write_report

    outputs.check_outputs(request, request.inputs)
    volumes = [request.source(path, "training volume") for path in paths]
    chosen = request.chosen(*DENSE_TRAIN.options, "compare_with")
    notes = gaussiandir.train_dense(volumes, progress=until(whole, _COMPUTED), **chosen)
    last, rest = notes["history"][-1], replace(request, outputs=request.chosen("output_report"))
    returned = {"validationLoss": last["validation_loss"], "errorLeft": last["error_left"]}
    returned["improved"] = "yes" if notes["improved"] else "no"
    outputs.write_together(rest, {"output_report": partial(write_report, notes)}, returned, whole, _COMPUTED)
    yield from training_rows(notes)


def _listed(file: Path) -> list[Path]:
    """A relative path starts from the list's folder. Windows copies a path with quotation marks around it."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise InputError(f"The volume list {file} cannot be read. Give UTF-8 text with one path a line.") from error
    return [file.parent / line.strip().strip('"') for line in lines if line.strip()]


TRAINING_BATCH = BatchModule(
    "DenseTrainCLI",
    "Dense Deformation Training",
    f"Trains or fine-tunes a Dense Deformation Network. The same parameters resume a stopped training. {NOTICE}",
    "[OPTION ...] --volumeList FILE --outputModel FILE",
    (
        Group(
            "Inputs",
            "Volumes of one kind of tissue. Give a volume, a list or both.",
            (
                Option("volume", kinds.IMAGE, "Volume", "A volume to train on."),
                Option("volume_list", kinds.FILE, "Volume list", "More volumes, as UTF-8 text with one path a line."),
                shared.VOXEL_SIZE,
                DENSE_TRAIN["fine_tune"].but(help="A model to fine-tune, or dense for the shipped one."),
                Option(
                    "compare_with",
                    kinds.TEXT,
                    "Compare with",
                    "A model that the new one has to beat; for a new network, the shipped one by default.",
                ),
            ),
            "input",
        ),
        Group(
            "Outputs",
            "The model is needed.",
            (DENSE_TRAIN["out"], OUTPUT_REPORT.but(help="The settings and losses, as JSON.")),
            "output",
        ),
        Group("Saving", "When to write the outputs.", (shared.OVERWRITE,)),
        Group("Computer", "Where the work is done.", (DENSE_TRAIN["memory"], TEMPORARY_FOLDER)),
        settings_group(setting_options(TrainingSettings)),
    ),
    _train,
    (
        Option("validation_loss", kinds.DECIMAL, "Validation loss", "After the last step."),
        Option("error_left", kinds.DECIMAL, "Error left", "The share of known warps that the network does not undo."),
        Option("improved", kinds.TEXT, "Improved", "yes if it leaves less error than its start and the other model."),
    ),
    extra=lambda _: "dense",
)
