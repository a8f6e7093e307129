"""The U-Net that finds vessels and the optic disc, and its file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gaussiandir.retina.photograph import View
from gaussiandir.retina.vessels import smoothed_within
from gaussiandir.weights_file import WeightsFormat

SHIPPED = Path(__file__).with_name("vessels.safetensors")
_FORMAT = WeightsFormat(
    "gaussiandir_vessels",
    1,
    "Give a file made by scripts/train_vessels.py, or leave the model out for the shipped one.",
)


def network_input(view: View) -> np.ndarray:
    """Three channels that do not depend on exposure: fine contrast, broad brightness, and the field of view."""
    channels = []
    for image, share in ((view.green, 1 / 50), (view.colour.sum(axis=2), 1 / 8)):
        around = smoothed_within(image, view.mask, share * view.size)
        contrast = (image - around) / (around + 0.2 * image.mean() + 1e-6) * view.mask
        channels.append(np.arcsinh(contrast / (2 * np.abs(contrast).mean() + 1e-4)))
    return np.stack([*channels, view.mask], dtype=np.float32)


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class VesselNet(nn.Module):
    """Gives two logits a pixel: vessel and disc. The input's sides are multiples of 2 ** (len(widths) − 1)."""

    def __init__(self, widths: Sequence[int] = (16, 32, 48, 64, 64)) -> None:
        super().__init__()
        self.widths = list(widths)
        steps = list(zip([3, *widths], widths, strict=False))
        self.down = nn.ModuleList(nn.Sequential(_layer(before, width), _layer(width, width)) for before, width in steps)
        self.narrow = nn.ModuleList(nn.Conv2d(deep, width, 1) for width, deep in steps[:0:-1])
        self.up = nn.ModuleList(_layer(width, width) for width, _ in steps[:0:-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, images: Tensor) -> Tensor:
        features, skipped = self.down[0](images.contiguous(memory_format=torch.channels_last)), []
        for block in self.down[1:]:
            skipped.append(features)
            features = block(functional.max_pool2d(features, 2))
        for narrow, block in zip(self.narrow, self.up, strict=True):
            features = block(functional.interpolate(narrow(features), scale_factor=2.0) + skipped.pop())
        return self.head(features)


def encoded_network(network: VesselNet, notes: Mapping[str, Any]) -> bytes:
    return _FORMAT.encoded(network.state_dict(), {"widths": network.widths, **notes})


def read_network(path: Path) -> VesselNet:
    with _FORMAT.opened(path) as (tensors, notes), torch.device("meta"):
        network = VesselNet(notes["widths"])
        network.load_state_dict(tensors, assign=True)
    return network.float().eval()
