"""The network: a ResNet with a feature pyramid, then attention within and between the images.

Points are (x, y) pixels, and tokens are shaped (..., count, width). Entry i of a map with stride s lies on pixel s × i.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gaussiandir.io.weights import WeightsFormat

_HEAD_WIDTH = 16
COARSE_STRIDE, COARSE_WIDTH = 8, 64
FINE_STRIDE, FINE_WIDTH = 2, 16
_MIDDLE_WIDTH = 32
WORKING_SIZE = 576
FINE_WINDOW = 7
_GEOMETRY_WINDOW = 5
_SHARPNESS = 20
SHIPPED = Path(__file__).with_name("geoformer.safetensors")
_FORMAT = WeightsFormat(
    "gaussiandir.geoformer", 1, "Give a file that scripts/train_geoformer.py wrote, or none to use the shipped network."
)


def _linear_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Its cost grows with the number of tokens, not with its square. Without any keys it gives zeros."""
    queries, keys = queries.relu() + 0.01, keys.relu() + 0.01
    return queries @ (keys.mT @ values) / (queries @ keys.sum(-2)[..., None] + 1e-6)


class Attention(nn.Module):
    """It starts as the identity, so a short training builds on the backbone and never has to undo noise."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_and_value = nn.Linear(width, 2 * width, bias=False)
        self.mix = nn.Linear(2 * width, width)
        self.change = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.change.weight)

    def forward(self, tokens: Tensor, sources: Tensor, allowed: Tensor | None = None) -> Tensor:
        """`allowed[i, j]` lets token i attend to source j."""
        own = self.norm(tokens)
        parts = self.query(own), *self.key_and_value(self.norm(sources)).chunk(2, dim=-1)
        queries, keys, values = (part.unflatten(-1, (-1, _HEAD_WIDTH)).transpose(-2, -3) for part in parts)
        if allowed is None:
            message = _linear_attention(queries, keys, values)
        else:
            # A softmax over nothing is undefined, so a token with no source attends to all and its message is dropped.
            served = allowed.any(dim=-1, keepdim=True)
            message = functional.scaled_dot_product_attention(
                queries[None], keys[None], values[None], allowed | ~served
            )
            message = message[0] * served
        return tokens + self.change(self.mix(torch.cat([own, message.transpose(-2, -3).flatten(-2)], dim=-1)).relu())


class AttentionPair(nn.Module):
    """Self attention, then cross attention, with the same weights for both images."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.within, self.between = Attention(width), Attention(width)

    def forward(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, Tensor]:
        fixed, moving = self.within(fixed, fixed), self.within(moving, moving)
        return self.between(fixed, moving), self.between(moving, fixed)

    def restricted(self, fixed: Tensor, moving: Tensor, anchors: Tensor, near: Tensor) -> tuple[Tensor, Tensor]:
        """Self attention sees only the `anchors`, index pairs shaped (n, 2), and cross attention only `near` pairs."""
        fixed, moving = self.within(fixed, fixed[anchors[:, 0]]), self.within(moving, moving[anchors[:, 1]])
        return self.between(fixed, moving, near), self.between(moving, fixed, near.T)


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, stride=stride)
        self.second = _convolution(outputs, outputs)
        self.shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return (self.second(self.first(features).relu()) + self.shortcut(features)).relu()


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_half = nn.Sequential(_convolution(1, FINE_WIDTH, 7, 2), nn.ReLU(), _Residual(FINE_WIDTH, FINE_WIDTH))
        self.to_quarter = _Residual(FINE_WIDTH, _MIDDLE_WIDTH, 2)
        self.to_eighth = nn.Sequential(_Residual(_MIDDLE_WIDTH, COARSE_WIDTH, 2), _Residual(COARSE_WIDTH, COARSE_WIDTH))
        self.coarse = nn.Conv2d(COARSE_WIDTH, COARSE_WIDTH, 3, padding=1)
        self.from_eighth = nn.Conv2d(COARSE_WIDTH, _MIDDLE_WIDTH, 1)
        self.from_quarter = nn.Conv2d(_MIDDLE_WIDTH, FINE_WIDTH, 3, padding=1)
        self.fine = nn.Conv2d(FINE_WIDTH, FINE_WIDTH, 3, padding=1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The coarse and the fine maps of images shaped (n, 1, rows, columns), with sides that 8 divides."""
        half = self.to_half(images)
        quarter = self.to_quarter(half)
        eighth = self.to_eighth(quarter)
        merged = half + _doubled(self.from_quarter(quarter + _doubled(self.from_eighth(eighth))))
        return self.coarse(eighth), self.fine(merged)


@dataclass(frozen=True, eq=False)
class Features:
    """A token for each coarse cell in the field of view, the cells' places, and the whole fine map."""

    tokens: Tensor
    places: np.ndarray
    fine: Tensor


def window_offsets() -> np.ndarray:
    """Where each entry of a fine window lies, from its centre."""
    steps = FINE_STRIDE * (np.arange(FINE_WINDOW) - FINE_WINDOW // 2)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def log_confidence(fixed: Features, moving: Features) -> Tensor:
    """For every pair of cells, the logarithm of the product of a softmax along each axis."""
    scores = _SHARPNESS * functional.normalize(fixed.tokens) @ functional.normalize(moving.tokens).T
    return scores.log_softmax(0) + scores.log_softmax(1)


def mutual_best(confidence: Tensor, threshold: float) -> np.ndarray:
    """Index pairs, shaped (n, 2), of the cells that choose each other. `confidence` is a logarithm."""
    best, partners = confidence.max(dim=1)
    chosen = ((best == confidence.amax(dim=0)[partners]) & (best.exp() > threshold)).nonzero()[:, 0]
    return torch.stack([chosen, partners[chosen]], dim=1).cpu().numpy()


class GeoFormer(nn.Module):
    """Coarse tokens have no position code, so what is learnt on crops holds for whole photographs at any offset."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.everywhere = AttentionPair(COARSE_WIDTH)
        self.by_geometry = AttentionPair(COARSE_WIDTH)
        self.in_windows = AttentionPair(FINE_WIDTH)
        self.window_code = nn.Parameter(torch.zeros(FINE_WINDOW**2, FINE_WIDTH))

    def described(self, images: np.ndarray, masks: np.ndarray) -> list[Features]:
        """For flattened images and their fields of view, both shaped (n, rows, columns)."""
        # The hyperbolic tangent keeps a glint or a lesion from drowning the vessels around it.
        coarse, fine = self.backbone(2 * torch.tanh(torch.from_numpy(images).to(self.window_code)[:, None] / 3))
        cells = [np.argwhere(mask[::COARSE_STRIDE, ::COARSE_STRIDE]) for mask in masks]
        return [
            Features(tokens[shown[:, 0], shown[:, 1]], shown[:, ::-1] * float(COARSE_STRIDE), detail)
            for tokens, detail, shown in zip(coarse.movedim(1, -1), fine, cells, strict=True)
        ]

    def attended(self, fixed: Features, moving: Features) -> tuple[Features, Features]:
        tokens = self.everywhere(fixed.tokens, moving.tokens)
        return replace(fixed, tokens=tokens[0]), replace(moving, tokens=tokens[1])

    def guided(
        self, fixed: Features, moving: Features, anchors: np.ndarray, expected: np.ndarray
    ) -> tuple[Features, Features]:
        """`anchors` index the matches that fit a homography, which expects each fixed cell at a moving place."""
        predicted, places = (torch.from_numpy(each).to(fixed.tokens) for each in (expected, moving.places))
        reach = _GEOMETRY_WINDOW * COARSE_STRIDE / 2
        across, down = ((predicted[:, axis, None] - places[:, axis]).abs() < reach for axis in (0, 1))
        tokens = self.by_geometry.restricted(fixed.tokens, moving.tokens, torch.from_numpy(anchors), across & down)
        return replace(fixed, tokens=tokens[0]), replace(moving, tokens=tokens[1])

    def window_scores(self, fixed: Features, moving: Features, points: np.ndarray, guesses: np.ndarray) -> Tensor:
        """For each fixed point, the log probability that it lies at each entry of the window around its guess."""
        own, other = self.in_windows(self._windows(fixed.fine, points), self._windows(moving.fine, guesses))
        return ((other * own[:, FINE_WINDOW**2 // 2, None]).sum(-1) / FINE_WIDTH**0.5).log_softmax(1)

    def _windows(self, fine: Tensor, centres: np.ndarray) -> Tensor:
        places = (centres[:, None] + window_offsets()) / FINE_STRIDE
        grid = torch.from_numpy(2 * places / (np.array(fine.shape[:0:-1]) - 1) - 1).to(fine)
        sampled = functional.grid_sample(fine[None], grid[None], align_corners=True)[0]
        return sampled.movedim(0, -1).contiguous() + self.window_code


def encoded(network: GeoFormer, notes: Mapping[str, Any]) -> bytes:
    return _FORMAT.encoded(network.state_dict(), notes)


def read_network(path: Path) -> GeoFormer:
    with _FORMAT.opened(path) as (tensors, _):
        network = GeoFormer()
        network.load_state_dict(tensors)
    return network.eval()
