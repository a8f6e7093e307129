"""The network's stages, which training and the pipeline both call in turn. Points are (x, y) pixels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gaussiandir.retina.geoformer.attention import AttentionPair
from gaussiandir.retina.geoformer.backbone import COARSE_STRIDE, COARSE_WIDTH, FINE_STRIDE, FINE_WIDTH, Backbone

WORKING_SIZE = 576
FINE_WINDOW = 7
_GEOMETRY_WINDOW = 5
_SHARPNESS = 20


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
