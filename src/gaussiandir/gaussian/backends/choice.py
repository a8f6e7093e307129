"""Which backend runs, and why. torch is imported only if the settings call for it."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from importlib.util import find_spec
from typing import NamedTuple

from gaussiandir.errors import InputError
from gaussiandir.gaussian.backends.fallback import Candidate, Fallback, cause_of
from gaussiandir.gaussian.backends.interface import Backend
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.backends.triton_setup import OLDEST_TRITON, outdated_triton, private_triton_cache
from gaussiandir.gaussian.model import needs_rich_rows
from gaussiandir.settings import Settings

_NUMBA = Candidate("numba", "cpu", NumbaBackend)
_passed: set[tuple[object, ...]] = set()


class Plan(NamedTuple):
    candidates: list[Candidate]  # each takes over if the one before fails
    reason: str


def _torch_on(device: str) -> Backend:
    from gaussiandir.gaussian.backends.torch_backend import TorchBackend

    return TorchBackend(device)


def _triton_on(device: str) -> Backend:
    from gaussiandir.gaussian.backends.gpu.backend import TritonBackend
    from gaussiandir.gaussian.backends.gpu.device import Device

    return TritonBackend(Device(device))


def _on_gpu(name: str, make: Callable[[str], Backend], settings: Settings) -> Candidate:
    def checked() -> Backend:
        from gaussiandir.gaussian.backends.self_check import self_check

        # These settings decide which code runs.
        key = name, settings.similarity, settings.neighbours, needs_rich_rows(settings)
        if key not in _passed:
            with private_triton_cache() if name == "triton" else nullcontext():
                self_check(make("cuda"), settings)
            _passed.add(key)
        return make("cuda")

    return Candidate(name, "cuda", checked)


def absence_of(library: str, error: Exception) -> str:
    """What it means that importing the library raised this."""
    is_missing = isinstance(error, ModuleNotFoundError) and error.name == library
    return "not installed" if is_missing else f"installed but does not load ({cause_of(error)})"


def _finds_gpu(settings: Settings) -> bool:
    """Refuses settings that need torch or a GPU where there is none."""
    needs_gpu = settings.device == "cuda" or settings.backend == "triton"
    try:
        import torch
    except (ImportError, OSError) as error:  # a missing DLL is an OSError
        need = "The cuda device needs a GPU and torch" if needs_gpu else "The torch backend needs torch"
        raise InputError(
            f'{need}, which is {absence_of("torch", error)}. Run pip install ".[torch]" in the GaussianDIR checkout, '
            "or use --device cpu with the default backend."
        ) from error
    has_gpu = settings.device != "cpu" and torch.cuda.is_available()
    if needs_gpu and not has_gpu:
        raise InputError(
            f"torch {torch.__version__} finds no CUDA GPU. Use --device cpu with the default backend, "
            "or install a CUDA build of torch on a machine with an NVIDIA GPU."
        )
    return has_gpu


def plan_backends(settings: Settings) -> Plan:
    is_rich = needs_rich_rows(settings)
    if is_rich and settings.backend in ("numba", "triton"):
        raise InputError(
            f"The {settings.backend} backend has only isotropic Gaussians that translate. Use the torch backend."
        )
    if settings.similarity == "mi" and settings.backend == "triton":
        raise InputError("The triton backend has no mutual information. Use the auto backend, or another similarity.")
    if settings.backend == "numba":
        return Plan([_NUMBA], "Numba was asked for.")
    if settings.backend == "auto" and settings.device != "cuda" and not is_rich:
        return Plan([_NUMBA], "Numba is the fastest backend on the CPU, and a GPU is used only with --device cuda.")
    why_torch = "Only torch has Gaussians of this shape and motion" if is_rich else "torch was asked for"
    torch_on_cpu = Candidate("torch", "cpu", lambda: _torch_on("cpu"))
    if not _finds_gpu(settings):
        return Plan(
            [torch_on_cpu], f"{why_torch}{', on the CPU' if settings.device == 'cpu' else '; it finds no GPU'}."
        )
    plain = [_on_gpu("torch", _torch_on, settings), torch_on_cpu if is_rich else _NUMBA]
    if is_rich or settings.backend == "torch":
        return Plan(plain, f"{why_torch}; it finds a GPU.")
    if settings.similarity == "mi":
        return Plan(plain, "A GPU was asked for, where only torch has mutual information.")
    if find_spec("triton") is None:
        lack = "Triton is not installed"
    elif version := outdated_triton():
        lack = f"Triton {version} is older than {OLDEST_TRITON}"
    else:
        return Plan([_on_gpu("triton", _triton_on, settings), *plain], "A GPU was asked for, and Triton is installed.")
    if settings.backend == "triton":
        raise InputError(
            f"The triton backend cannot run, as {lack}. On Linux, the CUDA builds of torch 2.7.1 and later bring one "
            "that works. Install one, or use the auto backend, which runs plain torch on the GPU without it."
        )
    return Plan(plain, f"A GPU was asked for, but {lack}.")


def choose_backend(settings: Settings, warn: Callable[[str], None] = warnings.warn) -> Backend:
    """A GPU backend checks itself when it is first used. `warn` hears of each backend that fails."""
    candidates = plan_backends(settings).candidates
    return candidates[0].open() if len(candidates) == 1 else Fallback(candidates, warn)
