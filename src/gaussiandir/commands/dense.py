"""The dense network's commands: `dense register`, `dense train` and `dense validate`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.commands import kinds, shared
from gaussiandir.commands.declaration import Command, Option, Summary, Verdict, library
from gaussiandir.commands.registration import REGISTER, saved_result
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.io.result_members import JOB_RECIPE, UNFINISHED
from gaussiandir.results.summary import intensity_rows, jacobian_row, training_rows

_MODEL = Option(
    "model",
    kinds.TEXT,
    "Model",
    "What refines the tiles: gaussian, a shipped network (dense, voxelmorph, paper) or a trained file. The default, "
    "auto, is gaussian, or dense with another prealign or tiling.",
    "M",
)
_MEMORY = Option("memory", kinds.TEXT, "Memory", "The most memory to use in all (default 4GiB).", "SIZE")


def _register(out: Path, **options: Any) -> Any:
    register_dense = gaussiandir.register_dense
    try:
        return register_dense(out=out, **options)
    except BaseException as stop:
        if os.path.lexists(out / UNFINISHED / JOB_RECIPE):
            stop.add_note(f"The work so far, with copies of the scans, is kept in {out / UNFINISHED} to resume from.")
        raise


DENSE_REGISTER = Command(
    "dense register",
    "Register two volumes of any size, tile by tile. The same command resumes after a kill.",
    _register,
    saved_result,
    inputs=(
        REGISTER["fixed"].but(
            help="The volume that stays where it is. As a file: as for register, a TIFF stack or folder, or OME-Zarr."
        ),
        REGISTER["moving"],
        _MODEL,
        shared.VOXEL_SIZE,
        *shared.ROLE_VOXEL_SIZES,
        _MEMORY,
        *shared.CLUSTER,
    ),
    outputs=(
        shared.OUT.but(help="The folder for the whole result. A stopped job resumes there."),
        shared.IDENTIFIERS,
        shared.OVERWRITE,
    ),
    settings=DenseSettings,
    extra="large",
)


def _trained(notes: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    yield from training_rows(notes)
    yield "Saved in", f"{given['out']}, the plot in {given['out']}.png"


DENSE_TRAIN = Command(
    "dense train",
    "Train a network on your own volumes, or fine-tune the shipped one. The same command resumes after a kill.",
    library("train_dense"),
    _trained,
    inputs=(
        Option(
            "volumes",
            kinds.IMAGE,
            "Volumes",
            "Volumes of one kind of tissue. They are aligned to the first.",
            "VOLUME",
            positional=True,
            count="+",
        ),
        Option(
            "fine_tune",
            kinds.TEXT,
            "Start from",
            "A model to fine-tune, or dense for the shipped one, which the flag by itself means too.",
            "M",
            default="dense",
            count="?",
        ),
        shared.VOXEL_SIZE,
        _MEMORY,
    ),
    outputs=(
        Option(
            "out",
            kinds.file_of(".safetensors"),
            "New model",
            "The safetensors file to write. The loss plot and a checkpoint go beside it.",
            "MODEL",
            required=True,
            own_parameter="outputModel",
        ),
        shared.IDENTIFIERS,
        shared.OVERWRITE,
    ),
    settings=TrainingSettings,
    extra="dense",
)


def _validated(scores: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    is_prealigned = DenseSettings(prealign=given.get("prealign", "gaussian")).prealign != "none"
    stages = ("before", "prealigned", "after") if is_prealigned else ("before", "after")
    if crop := scores["crop"]:
        yield "Cropped", f"to the middle {'×'.join(map(str, crop['size']))} voxels, to fit `memory`"
    errors = ", ".join(f"{scores['error'][stage]['mean']:.3f} {stage}" for stage in stages)
    yield "True error", f"{errors} (voxels, mean over the tissue)"
    yield "Error left", f"{scores['share_left']:.1%}"
    yield from intensity_rows({stage: scores["intensity"][stage] for stage in stages})
    yield jacobian_row(scores["jacobian"])
    yield "Saved in", str(given["out"])
    yield Verdict(scores["status"], scores["warnings"], is_own=True)


DENSE_VALIDATE = Command(
    "dense validate",
    "Deform a volume at random, register it back, and measure the true error.",
    library("validate_dense"),
    _validated,
    inputs=(
        Option("volume", kinds.IMAGE, "", "An image like those that you want to register.", "VOLUME", positional=True),
        Option("warp", kinds.TEXT, "", "The mean motion of the tissue, in voxels (default 3).", "X"),
        _MODEL,
        shared.VOXEL_SIZE,
        _MEMORY.but(help="Of a volume too large for this much memory, the middle is used (default 4GiB)."),
    ),
    outputs=(shared.OUT.but(help="The folder for the scores and pictures."), shared.IDENTIFIERS, shared.OVERWRITE),
    settings=DenseSettings,
    only_settings=("prealign", "passes", "tiling", "tile", "workers", "device", "threads", "seed"),
    extra="dense",
)
