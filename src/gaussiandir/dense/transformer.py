"""The spatial transformer. A flow is shaped (batch, 3, slices, rows, columns), in voxels along those axes."""

import torch
from torch import Tensor
from torch.nn import functional


def voxel_indices(shape: tuple[int, ...], device: torch.device | None = None) -> Tensor:
    lines = [torch.arange(size, dtype=torch.float32, device=device) for size in shape]
    return torch.stack(torch.meshgrid(*lines, indexing="ij"))[None]


def sampled(values: Tensor, indices: Tensor) -> Tensor:
    """Linear interpolation at continuous indices, shaped as a flow is. Beyond the volume its edge holds."""
    scale = indices.new_tensor([2 / max(size - 1, 1) for size in values.shape[:1:-1]])
    places = indices.flip(1).movedim(1, -1) * scale - 1
    return functional.grid_sample(values, places, padding_mode="border", align_corners=True)


def warped(values: Tensor, flow: Tensor) -> Tensor:
    return sampled(values, voxel_indices(tuple(flow.shape[2:]), flow.device) + flow)
