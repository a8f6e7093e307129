"""What a worker does with one pair. It writes only in a new folder of its own, so a stray one can harm no result."""

import os
import shutil
import socket
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from gaussiandir.cluster.workers import unfit_worker
from gaussiandir.cohort.folder import RESULT, THUMBNAIL, members_of
from gaussiandir.cohort.method import CohortMethod
from gaussiandir.cohort.pair import Pair
from gaussiandir.cohort.sizing import Share, share_of_this_worker
from gaussiandir.cohort.sources import Identity, identity, looks_the_same, readable_identity
from gaussiandir.cohort.thumbnail import draw_thumbnail
from gaussiandir.compiled.kernels import limited_threads
from gaussiandir.errors import Cancelled, InputError, NoReliableMatch, RegistrationWarning, cause_in_words
from gaussiandir.gaussian.backends.choice import plan_backends
from gaussiandir.io.atomic import sync_tree
from gaussiandir.io.images.voxel_sizes import sizes_that_apply
from gaussiandir.progress import CancelCallback
from gaussiandir.registration.register import register
from gaussiandir.results.evaluate import evaluate
from gaussiandir.results.loading import load
from gaussiandir.results.report import Report
from gaussiandir.results.result import Result
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.settings import Settings

Registration = Callable[[dict[str, Any], Path, int, CancelCallback | None], object]


def own_figures(report: Report) -> dict[str, Any]:
    """What is known without ground truth."""
    return {
        "status": report.status,
        "unit": report.unit,
        "similarity": report.similarity["after"],
        "similarity_before": report.similarity["before"],
        "min_jacobian": report.jacobian["min"],
        "folded_percent": report.jacobian["folded_percent"],
        "seconds": report.timings["total"],
        "warnings": report.warnings,
    }


def true_figures(result: Result, truth: Mapping[str, Any], voxel_indices: bool) -> dict[str, Any]:
    if not truth:
        return {"notes": []}
    scores = evaluate(result, voxel_indices=voxel_indices, **truth)
    figures: dict[str, Any] = {}
    notes = [warning for warning in scores["warnings"] if warning not in result.warnings]
    if result.status == "failed":
        notes.append("The scores only show how far off this failed result is.")
    if error := scores.get("landmark_error"):
        before = scores["landmark_error_before"]["mean"]
        figures.update(landmark_error=error["mean"], landmark_error_before=before, landmark_error_max=error["max"])
        if error["mean"] > before:
            notes.append("The landmarks are further apart than before registration.")
    if (overlap := scores.get("overlap")) and overlap["mean_dice"] is not None:
        scored = (own for label, own in overlap["labels"].items() if label not in scores["guiding_labels"])
        before, lowest = scores["overlap_before"]["mean_dice"], min(own["dice"] for own in scored)
        figures.update(dice=overlap["mean_dice"], dice_before=before, dice_min=lowest)
        if overlap["mean_dice"] < before:
            notes.append("The labels overlap less than before registration.")
        if unpaired := scores["unpaired_labels"]:
            listed = ", ".join(map(str, unpaired[:10])) + " and more" * (len(unpaired) > 10)
            notes.append(f"Labels in one map only are not scored: {listed}.")
    return figures | {"notes": notes}


@dataclass(frozen=True)
class Task:
    """Without a `share`, a pair takes what its Dask worker has. `cancel` is for work in the caller's own process.

    `mark` is a file in the run's scratch, which is there for as long as the run lasts.
    """

    out: Path
    mark: Path
    models: dict[str, Identity]
    share: Share | None
    voxel_indices: bool
    identifiers: bool
    cancel: CancelCallback | None = None

    def __call__(self, pair: Pair) -> dict[str, Any] | None:
        """Entries for the pair's record, with any `error`, and what was `seen` of its files; None if memory ran out.

        Only a fault of the method or the worker, which every pair would meet, is raised.
        """
        seen = {kind: readable_identity(sources, self.out) for kind, sources in pair.sources.items()}
        staging = self.mark.with_name(os.urandom(6).hex())
        try:
            with seeing_models(self.models, self.out):
                entries = self._complete(pair, seen, staging)
        finally:
            if not self.mark.exists():  # A user's cluster goes on after the run has stopped and cleared up.
                shutil.rmtree(staging, ignore_errors=True)
        if entries is None:
            return None
        has_changed = not all(looks_the_same(seen[kind], pair.sources[kind], self.out) for kind in seen)
        return entries | {"host": socket.gethostname(), "seen": seen, "has_changed": has_changed}

    def _complete(self, pair: Pair, seen: dict[str, Identity | None], staging: Path) -> dict[str, Any] | None:
        share = self.share or share_of_this_worker(pair.method.settings.threads)
        method = replace(pair.method, settings=replace(pair.method.settings, threads=share.threads))
        entries: dict[str, Any] = {}
        with _on_threads(share.threads, method), warnings.catch_warnings(action="ignore", category=RegistrationWarning):
            registration = None if pair.result else _loaded(method, self.identifiers, self.mark)
            try:
                if registration:
                    inputs = seen["inputs"] or identity(pair.inputs, self.out)  # which says what is wrong
                    result = self._register(pair, registration, share, staging, entries)
                    entries.update(inputs=inputs)
                else:
                    assert pair.result
                    result = load(pair.result)
                truth = seen["truth"] or identity(pair.truth, self.out)
                entries["scores"] = true_figures(result, pair.truth, self.voxel_indices) if result else {"notes": []}
                entries.update(truth=truth, voxel_indices=self.voxel_indices)
            except Cancelled:
                raise
            except MemoryError:
                return None
            except Exception as error:
                cause = cause_in_words(error)
                entries["error"] = "It is registered, but not scored. " * bool(entries or pair.result) + cause
        return entries

    def _register(
        self, pair: Pair, registration: Registration, share: Share, staging: Path, entries: dict[str, Any]
    ) -> Result | None:
        staging.mkdir()
        try:
            registration(pair.inputs, staging / RESULT, share.memory, self.cancel or (lambda: not self.mark.exists()))
        except NoReliableMatch as error:
            result, members, figures = None, {}, {"status": "failed", "warnings": [str(error)]}
        else:
            result, members = load(staging / RESULT), members_of(staging / RESULT)
            figures = own_figures(result.facts)
            with suppress(InputError):  # A result is worth more than its picture.
                draw_thumbnail(result, pair.inputs, staging / THUMBNAIL)
            sync_tree(staging)
        entries.update(staging=staging.name, members=members, figures=figures)
        return result


@contextmanager
def seeing_models(models: Mapping[str, Identity], out: Path) -> Iterator[None]:
    """Refuse to go on unless the models' files are, before and after the block, those that the run began with."""

    def check() -> None:
        for path, known in models.items():
            if not looks_the_same(known, {"model": Path(path)}, out):
                fault = f"cannot read the model {path}, has another there, or saw it change"
                raise unfit_worker(f"on {socket.gethostname()}", fault)

    check()
    try:
        yield
    finally:
        check()


@contextmanager
def _on_threads(count: int, method: CohortMethod) -> Iterator[None]:
    """A method limits its own threads, but saving and scoring have to keep to the share too."""
    itk = sitk.ProcessObject
    with ExitStack() as stack:
        stack.callback(itk.SetGlobalDefaultNumberOfThreads, itk.GetGlobalDefaultNumberOfThreads())
        itk.SetGlobalDefaultNumberOfThreads(count)
        if isinstance(method.settings, RetinaSettings):
            from gaussiandir.retina.register import opencv_threads

            stack.enter_context(opencv_threads(count))
        stack.enter_context(limited_threads(count))
        yield


def check_method(models: Mapping[str, Identity], out: Path, method: CohortMethod) -> None:
    """Refuse a device or a model that no pair could use. A network is tried on the CPU, to leave the GPU free."""
    if method.name not in ("gaussian", "retina"):
        from gaussiandir.torch_device import chosen_device

        chosen_device(method.settings.device)
        method = replace(method, settings=replace(method.settings, device="cpu"))
    with seeing_models(models, out):
        _registration(method, False)


@lru_cache(maxsize=1)
def _loaded(method: CohortMethod, identifiers: bool, run: Path) -> Registration:
    """A network is loaded once for each `run`, as its file may change between two."""
    return _registration(method, identifiers)


def _registration(method: CohortMethod, identifiers: bool) -> Registration:
    if isinstance(method.settings, Settings):
        plan_backends(method.settings)
        return partial(_with_gaussians, method, identifiers)
    if isinstance(method.settings, RetinaSettings):
        from gaussiandir.retina.pipelines.alignment import Choice, load_pipeline
        from gaussiandir.retina.register import register_photographs

        choice = Choice(method.settings, method.model, method.matcher)
        run_pipeline = partial(register_photographs, load_pipeline(choice), choice)
        return lambda inputs, out, _, cancel: run_pipeline(**inputs, cancel=cancel).save(out, identifiers=identifiers)

    from gaussiandir.dense.register import chosen_refiner, register_dense

    chosen_refiner(method.model, method.settings)
    given: dict[str, Any] = {"model": method.model, "identifiers": identifiers, **method.voxel_sizes}
    run_network = partial(register_dense, **given | asdict(method.settings))
    return lambda inputs, folder, memory, cancel: run_network(**inputs, out=folder, memory=memory, cancel=cancel)


def _with_gaussians(
    method: CohortMethod, identifiers: bool, inputs: dict[str, Any], folder: Path, _: int, cancel: CancelCallback | None
) -> None:
    # A cohort may mix stacks with images that have a size of their own.
    taken = sizes_that_apply(*([inputs[role], inputs.get(f"{role}_mask")] for role in ("fixed", "moving")))
    inputs = inputs | {name: size for name, size in method.voxel_sizes.items() if name in taken}
    result = register(**inputs, preset=method.preset, settings=asdict(method.settings), cancel=cancel)
    result.save(folder, identifiers=identifiers)
