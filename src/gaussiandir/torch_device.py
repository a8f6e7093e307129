"""Where, and at what precision, a network runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from gaussiandir.errors import InputError


def chosen_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("torch finds no CUDA GPU. Use the cpu device, or run `gaussiandir doctor`.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def half_precision_on(device: torch.device) -> AbstractContextManager[object]:
    """For convolutions only: the cues subtract nearly equal sums, and need single precision."""
    return torch.autocast(device.type, torch.float16 if device.type == "cuda" else None, device.type == "cuda")


@contextmanager
def explaining_gpu_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise InputError(f"The GPU has too little memory. {remedy}") from error


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(min(count or before, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)
