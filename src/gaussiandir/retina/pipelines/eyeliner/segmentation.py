"""A photograph's vessels and optic disc, and the U-Net that finds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from gaussiandir.io.weights import WeightsFormat
from gaussiandir.photograph import View, smoothed_within

SHIPPED = Path(__file__).with_name("vessels.safetensors")
_FORMAT = WeightsFormat(
    "gaussiandir_vessels",
    1,
    "Give a file made by scripts/train_vessels.py, or leave the model out for the shipped one.",
)
SIZE, MOST_KEYPOINTS = 640, 2048
_BESIDE = 3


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


@dataclass(frozen=True, eq=False)
class Segmentation:
    """On the view's grid. `vessels` is a probability, and `disc` a mask, which is empty if no disc shows."""

    view: View
    vessels: np.ndarray
    disc: np.ndarray

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Where a keypoint may lie: on or just beside a vessel, and outside the disc, in which vessels move."""
        beside = cv2.dilate(self.vessels, np.ones((2 * _BESIDE + 1,) * 2, np.uint8)) > 0.5
        return beside & self.view.mask & ~self.disc

    def allows(self, points: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self.landmarks, points.T[::-1], order=0)


def segment(network: VesselNet, view: View) -> Segmentation:
    with torch.inference_mode():
        images = torch.from_numpy(network_input(view))[None].to(network.head.weight.device)
        vessels, disc = network(images)[0].sigmoid().cpu().numpy() * view.mask
    return Segmentation(view, np.ascontiguousarray(vessels), _likeliest_patch(disc))


def _likeliest_patch(probability: np.ndarray) -> np.ndarray:
    """An eye has one disc, but a bright lesion can pass for another."""
    likely = probability > 0.5
    patches = cv2.connectedComponents(likely.astype(np.uint8))[1]
    return likely & (patches == np.bincount(patches.ravel(), (probability * likely).ravel()).argmax())
