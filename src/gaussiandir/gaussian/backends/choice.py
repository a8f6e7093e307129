"""Which backend runs."""

from collections.abc import Callable
from importlib.util import find_spec

from gaussiandir.errors import InputError
from gaussiandir.gaussian.backends.interface import Backend
from gaussiandir.gaussian.backends.numba_backend import NumbaBackend
from gaussiandir.gaussian.model import needs_rich_rows
from gaussiandir.settings import Settings


def choose_backend(settings: Settings, warn: Callable[[str], None] = print) -> Backend:
    if settings.backend == "numba" and needs_rich_rows(settings):
        raise InputError("The numba backend has only isotropic Gaussians that translate. Use the torch backend.")
    if settings.backend in ("auto", "numba") and settings.device != "cuda" and not needs_rich_rows(settings):
        return NumbaBackend()
    if find_spec("torch") is None:
        need = "The cuda device needs a GPU and torch" if settings.device == "cuda" else "The torch backend needs torch"
        raise InputError(
            f'{need}, which is not installed. Run pip install ".[torch]" in the GaussianDIR checkout, '
            "or use --device cpu with the default backend."
        )
    import torch

    from gaussiandir.gaussian.backends.torch_backend import TorchBackend

    has_gpu = settings.device != "cpu" and torch.cuda.is_available()
    if (settings.device == "cuda" or settings.backend == "triton") and not has_gpu:
        raise InputError(
            f"torch {torch.__version__} finds no CUDA GPU. Use --device cpu, "
            "or install a CUDA build of torch on a machine with an NVIDIA GPU."
        )
    return TorchBackend("cuda" if has_gpu else "cpu")
