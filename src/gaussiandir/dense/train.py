"""Training a network on users' volumes, from the files to the model and its loss plot."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gaussiandir.cluster.budget import parse_memory
from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.dense.inputs import checked_range, identity_of, open_volume, scaled
from gaussiandir.dense.levels import small_copy
from gaussiandir.dense.network.architectures import Network
from gaussiandir.dense.network.model_file import ModelSource, encoded, is_checkpoint, model_path, read_model
from gaussiandir.dense.network.patches import PatchSource
from gaussiandir.dense.network.training import Trainer, fresh_network
from gaussiandir.dense.prealign import SmallPair
from gaussiandir.dense.settings import TrainingSettings
from gaussiandir.errors import InputError
from gaussiandir.geometry.blocks import BlockVolume
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.resample import resampled
from gaussiandir.io.atomic import check_writable_file, whole_file, write_durably
from gaussiandir.io.images.image_files import ImageSource, VoxelSize, fingerprint
from gaussiandir.progress import CancelCallback, Progress, ProgressCallback
from gaussiandir.results.input_paths import path_of
from gaussiandir.torch_device import chosen_device, explaining_gpu_memory, torch_threads
from gaussiandir.version import __version__

_TITLE = "GaussianDIR training losses"
_PIXELS = (990).to_bytes(4) + (374).to_bytes(4)
_CHECKS, _MOST_SECONDS_BETWEEN_CHECKS = 20, 120
_HEADER_BYTES = 2**22
_LEAST_GAIN = 0.01  # of the error, which a few steps change by less through chance alone


def is_loss_plot(start: bytes) -> bool:
    """From a file's first bytes. Those of 4201bb5 have no title, and are known by their size."""
    return _TITLE.encode() in start or (start[16:24] == _PIXELS and b"Software\0Matplotlib" in start)


def draw_losses(history: Sequence[Mapping[str, float]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    losses, errors = figure.subplots(1, 2)
    steps = [entry["step"] for entry in history]
    losses.plot(steps[1:], [entry["loss"] for entry in history[1:]], ".-", label="training")
    losses.plot(steps, [entry["validation_loss"] for entry in history], ".-", label="validation")
    losses.set(xlabel="Step", ylabel="Loss")
    losses.legend()
    left = [100 * entry["error_left"] for entry in history]
    errors.plot(steps, left, ".-", color="C1")
    errors.set(xlabel="Step", ylabel="Error left of known warps (%)", ylim=(0, 1.1 * max(left)))
    figure.savefig(path, dpi=110, metadata={"Title": _TITLE})


def _aligned_volumes(
    sources: Sequence[ImageSource],
    voxel_size: VoxelSize | None,
    memory: int,
    settings: TrainingSettings,
    progress: Progress,
) -> tuple[list[Volume], list[str]]:
    """In 0..1 and on the first one's grid, reduced until together they take half of the memory; and what they held."""
    most_voxels = max(memory // 2 // (4 * (len(sources) + 2)), 1 << 18)
    volumes: list[Volume] = []
    contents = []
    for number, source in enumerate(sources):
        part = progress.part(number / len(sources), (number + 1) / len(sources))
        copy = small_copy(open_volume(source, "training volume", voxel_size, memory // 2), most_voxels)
        contents.append(identity_of(BlockVolume.of(copy)))
        volume = Volume(scaled(copy.array, checked_range(copy, f"training volume number {number + 1}")), copy.grid)
        if volumes:
            with limited_threads(settings.threads):
                first_to_this = SmallPair(small_copy(volumes[0]), small_copy(volume), settings).aligned(part)
            volume = resampled(volume, volumes[0].grid, first_to_this)
        volumes.append(volume)
    return volumes, contents


class _Training:
    """A training between its checkpoints. `history` has one entry for each validation."""

    def __init__(self, trainer: Trainer, patches: PatchSource, history: list[dict[str, float]]) -> None:
        self.trainer, self.history = trainer, history
        self._patches, self._validation = patches, patches.validation()
        if not history:
            self._record(0, 0, None)

    def done(self, settings: TrainingSettings, step: float, seconds: float) -> float:
        return min(seconds / (60 * settings.minutes) if settings.minutes else step / settings.steps, 1)

    def advance(self, settings: TrainingSettings, progress: Progress) -> float:
        """Train up to the next validation, and return how much of the whole is then done."""
        last, started, losses = self.history[-1], time.perf_counter(), list[float]()
        step, elapsed = int(last["step"]), 0.0
        done = first = self.done(settings, step, last["seconds"])
        while done < min(first + 1 / _CHECKS, 1) and elapsed < _MOST_SECONDS_BETWEEN_CHECKS:
            stage = f"Training (step {step}, validation loss {last['validation_loss']:.3f})" if not losses else None
            progress = replace(progress, stage=stage or progress.stage)
            progress.reach(done)
            losses.append(self.trainer.step(self._patches.batch(step), done))
            step, elapsed = step + 1, time.perf_counter() - started
            done = self.done(settings, step, last["seconds"] + elapsed)
        if losses:
            self._record(step, last["seconds"] + elapsed, float(np.mean(losses)))
        return done

    def error_left_by(self, other: Trainer) -> float:
        """On this training's own validation patches."""
        return other.validate(self._validation)[1]

    def _record(self, step: int, seconds: float, loss: float | None) -> None:
        validation_loss, error_left = self.trainer.validate(self._validation)
        entry = {"step": step, "seconds": seconds, "validation_loss": validation_loss, "error_left": error_left}
        self.history.append(entry | ({} if loss is None else {"loss": loss}))


def _resumed(checkpoint: Path, recipe: dict[str, Any], overwrite: bool) -> tuple[Network, dict[str, Any], Any] | None:
    if not checkpoint.exists():
        return None
    with suppress(InputError):
        network, notes, moments = read_model(checkpoint)
        if notes.get("recipe") == recipe:
            return network, notes, moments
    _check_may_restart(checkpoint, overwrite)
    return None


def _check_may_restart(checkpoint: Path, overwrite: bool) -> None:
    if not overwrite:
        raise InputError(
            f"{checkpoint} is damaged, or comes from other volumes or settings. Give that training's own to "
            "resume it, or use `overwrite=True` to start again."
        )


def _check_is_ours(path: Path, is_ours: Callable[[bytes], bool]) -> None:
    """The user named the model, but not the files that go beside it. An empty one has nothing to lose."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        if (start := file.read(_HEADER_BYTES)) and not is_ours(start):
            raise InputError(
                f"{path} is in the way, and no training wrote it. Move it, or give the model another name."
            )


def train_dense(
    volumes: ImageSource | Sequence[ImageSource],
    out: str | os.PathLike[str],
    *,
    fine_tune: ModelSource = None,
    compare_with: ModelSource = None,
    voxel_size: VoxelSize | None = None,
    memory: str | int = "4GiB",
    overwrite: bool = False,
    identifiers: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Train a network on one or more volumes, write it to the file `out`, and return the notes stored with it.

    `fine_tune` is a model file to start from, or "dense" for the shipped one. Keywords such as `minutes=30` are the
    training settings. The loss is plotted in `out` + ".png". After a kill or a cancel, the same call resumes.
    The volumes' paths are among the notes only with `identifiers`.

    The notes say that it "improved" if it leaves at least 1% less error than at its start, and than the model
    `compare_with`, which for a new network is the shipped one. It never replaces that model's file unless it has.
    """
    settings, out = TrainingSettings().updated(changes), Path(out)
    sources = list(volumes) if isinstance(volumes, list | tuple) else [volumes]
    if not sources:
        raise InputError("There is nothing to train on. Give at least one volume.")
    budget, device = parse_memory(memory), chosen_device(settings.device)
    network, base, _ = (fresh_network(settings), {}, None) if fine_tune is None else read_model(fine_tune)
    rival = read_model(compare_with)[0] if compare_with is not None or fine_tune is None else None
    settings = replace(settings, architecture=network.architecture)
    checkpoint, plot = (out.with_name(out.name + ending) for ending in (".checkpoint", ".png"))
    inputs = [Path(source) for source in sources if isinstance(source, str | os.PathLike)] + [model_path(fine_tune)]
    for path, is_ours in ((checkpoint, is_checkpoint), (plot, is_loss_plot)):
        check_writable_file(path, overwrite=True, inputs=inputs)
        _check_is_ours(path, is_ours)
    check_writable_file(out, overwrite=overwrite, inputs=inputs)
    check_writable_file(plot, overwrite=overwrite or checkpoint.exists(), inputs=inputs)
    learning = {name: value for name, value in asdict(settings).items() if name not in ("device", "threads")}
    notes = {"settings": learning, "fine_tuned_from": base.get("checksum"), "gaussiandir": __version__}
    recipe = notes | {"volumes": [fingerprint(source) for source in sources], "scale": [str(voxel_size), budget]}
    resumed = _resumed(checkpoint, recipe, overwrite)

    whole = Progress(progress, cancel)
    aligning = whole.part(0, 0.03, "Aligning the volumes")
    aligned, contents = _aligned_volumes(sources, voxel_size, budget, settings, aligning)
    if resumed and resumed[1].get("contents", contents) != contents:  # A file can change under its old size and date.
        _check_may_restart(checkpoint, overwrite)
        resumed = None
    network, earlier, moments = resumed or (network, {"history": []}, {})
    history = earlier["history"]
    with torch_threads(settings.threads), explaining_gpu_memory("Use a smaller batch_size or patch."):
        trainer = Trainer(network, settings, device, fine_tuning=fine_tune is not None)
        trainer.restore(moments)
        whole.part(0.03, 0.04, "Finding edges")
        session = _Training(trainer, PatchSource([volume.array for volume in aligned], settings), history)
        done = 0.0
        while done < 1:
            done = session.advance(settings, replace(whole, start=0.04))
            state = {"recipe": recipe, "contents": contents, "history": history}
            write_durably(checkpoint, encoded(network, state, trainer.moments()), overwrite=True)
            with whole_file(plot, overwrite=True) as partial:
                draw_losses(history, partial)
        to_beat = history[0]["error_left"]
        if rival is not None:
            to_beat = min(to_beat, session.error_left_by(Trainer(rival, settings, device, fine_tuning=True)))
    notes |= {"error_to_beat": to_beat, "improved": history[-1]["error_left"] < (1 - _LEAST_GAIN) * to_beat}
    if not notes["improved"] and compare_with is not None and out.exists() and out.samefile(model_path(compare_with)):
        checkpoint.unlink()
        raise InputError(
            f"The training did no better than {out}, which is kept: it left {history[-1]['error_left']:.1%} of known "
            f"warps, against {to_beat:.1%}. Train for longer, or give the new model another name."
        )
    notes |= {"volumes": len(aligned), "size": list(aligned[0].grid.shape[::-1]), "history": history}
    if identifiers:
        notes["paths"] = list(map(path_of, sources))
    write_durably(out, encoded(network, notes), overwrite=overwrite)
    checkpoint.unlink()
    return notes
