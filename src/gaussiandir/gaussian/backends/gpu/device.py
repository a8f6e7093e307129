"""How Triton kernels are declared, fed and replayed."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import DTypeLike
from torch import Tensor

# Inside a kernel: a tile of values, three tiles, and the address of a tensor's first element. The compiler looks up
# the names in annotations, and refuses any that do not stand for something of its own.
Tile: TypeAlias = tl.tensor
Vector: TypeAlias = tl.tuple
Pointer: TypeAlias = tl.tensor


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, callable from kernels only."""
    return triton.jit(function)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A kernel, which is called with the number of programs to start and then its own arguments."""
    # Left to itself, Triton would compile anew whenever a size happens to be 1 or a multiple of 16.
    sizes = [name for name, kind in inspect.get_annotations(function).items() if kind is int]
    compiled = triton.jit(function, do_not_specialize=sizes)

    def launch(programs: int, *arguments: Any, **options: Any) -> None:
        # Triton 3.9 warns the user unless fusion is asked for by name.
        compiled[(programs,)](*arguments, enable_fp_fusion=True, **options)

    return launch


@dataclass(frozen=True)
class Device:
    """A torch device, and how much work one program of a kernel takes on."""

    name: str
    bundles: int = 1
    queries: int = 16
    elements: int = 128

    def upload(self, array: np.ndarray, dtype: DTypeLike = np.float32) -> Tensor:
        if dtype is np.float32 and array.dtype in (np.bool_, np.uint8, np.int16):
            # Masks and scans cross the bus at their own size, and widen on the device.
            return self.upload(array, array.dtype).float()
        return torch.tensor(np.ascontiguousarray(array, dtype), device=self.name)

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.name)

    def recorded(self, launch: Callable[[], None]) -> Callable[[], None]:
        """A function that does what `launch` would, which has not happened yet."""
        return as_graph(launch) if self.name == "cuda" else launch


def as_graph(launch: Callable[[], None]) -> Callable[[], None]:
    """`launch` may only start kernels that have run before, on tensors that outlive the graph."""
    # `torch.cuda.graph` would also wait for the device and empty the allocator's cache, at every level.
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            launch()
        finally:
            graph.capture_end()
    torch.cuda.current_stream().wait_stream(side)
    return graph.replay
