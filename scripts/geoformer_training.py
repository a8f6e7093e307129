"""Training GeoFormer on crops of two spoilt views of one retina. One seed and thread give one result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from geoformer_pairs import Retina, WarpedPair, warped_pair, widened
from scipy.spatial import KDTree
from torch import Tensor

from gaussiandir.photograph import Photograph, PointMap, flattened
from gaussiandir.retina.pipelines.geoformer.network import (
    COARSE_STRIDE,
    FINE_STRIDE,
    WORKING_SIZE,
    Features,
    GeoFormer,
    log_confidence,
    mutual_best,
    window_offsets,
)

_CROP = 176
_CROPS_OF_A_PAIR = 6
_BATCH = 2
_WINDOWS = 32
_LEARNING_RATE = 0.003
# The share of the steps after which batch normalisation keeps its statistics, as it will in use.
_SETTLED = 0.85


@dataclass(frozen=True, eq=False)
class _Crops:
    """`corners` are where the fixed and the moving crop begin in the pair's views."""

    images: np.ndarray
    masks: np.ndarray
    pair: WarpedPair
    corners: np.ndarray

    def fixed_to_moving(self, points: np.ndarray) -> np.ndarray:
        return self.pair.fixed_to_moving(points + self.corners[0]) - self.corners[1]


def _crops(retinas: Sequence[Retina], random: np.random.Generator) -> Iterator[_Crops]:
    while True:
        pair = warped_pair(retinas[int(random.integers(len(retinas)))], random)
        layers = [(flattened(view), view.mask) for view in (pair.fixed, pair.moving)]
        points = random.uniform(0, WORKING_SIZE, (400, 2))
        centres = np.stack([points, pair.fixed_to_moving(points)], axis=1)
        shared = (np.linalg.norm(centres - WORKING_SIZE / 2, axis=2) < 0.44 * WORKING_SIZE).all(axis=1)
        for centre in centres[shared][:_CROPS_OF_A_PAIR]:
            # Crops that lined up would let the network match cells by their distance from the edges.
            corners = (centre - _CROP / 2 + random.uniform(-28, 28, (2, 2))).clip(0, WORKING_SIZE - _CROP).astype(int)
            cut = [
                [a[y : y + _CROP, x : x + _CROP] for a in both] for both, (x, y) in zip(layers, corners, strict=True)
            ]
            images, masks = map(np.stack, zip(*cut, strict=True))
            yield _Crops(images, masks, pair, corners)


def _losses(
    network: GeoFormer, fixed: Features, moving: Features, truth: PointMap, random: np.random.Generator
) -> Tensor:
    """Cross-entropies of the first coarse matching, of the guided one, and of the fine one."""
    targets = truth(fixed.places)
    distances, partners = KDTree(moving.places).query(targets, p=np.inf)
    seen = np.flatnonzero(distances <= COARSE_STRIDE / 2)
    fixed, moving = network.attended(fixed, moving)
    first = log_confidence(fixed, moving)
    # In RANSAC's place: the truth, put out by up to a cell or two, and the matches that agree with it.
    found = mutual_best(first.detach(), 0.01)
    anchors = found[np.linalg.norm(targets[found[:, 0]] - moving.places[found[:, 1]], axis=1) < COARSE_STRIDE]
    second = log_confidence(*network.guided(fixed, moving, anchors, targets + random.normal(0, 5, 2)))
    chosen = random.choice(seen, _WINDOWS)
    offsets = random.uniform(-1, 1, (_WINDOWS, 2)) * window_offsets().max()
    scores = network.window_scores(fixed, moving, fixed.places[chosen], targets[chosen] - offsets)
    shares = (1 - np.abs(offsets[:, None] - window_offsets()) / FINE_STRIDE).clip(0).prod(axis=2)
    fine = (scores * torch.from_numpy(shares).to(scores)).sum(1)
    return -torch.stack([first[seen, partners[seen]].mean() / 2, second[seen, partners[seen]].mean() / 2, fine.mean()])


def training_steps(
    network: GeoFormer, photographs: Sequence[Photograph], steps: int, seed: int
) -> Iterator[np.ndarray]:
    """Trains the network in place, and yields the three losses after each step."""
    random = np.random.default_rng(seed)
    retinas = [widened(photograph) for photograph in photographs]
    streams = [_crops(retinas, random) for _ in range(_BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.03, fused=True)
    for step in range(steps):
        network.train(step < _SETTLED * steps)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / (0.02 * steps), 1, 1.5 * (1 - step / steps))
        batch = [next(stream) for stream in streams]
        described = network.described(np.vstack([c.images for c in batch]), np.vstack([c.masks for c in batch]))
        pairs = zip(described[::2], described[1::2], (crops.fixed_to_moving for crops in batch), strict=True)
        losses = torch.stack([_losses(network, *pair, random) for pair in pairs]).mean(0)
        optimiser.zero_grad()
        (losses[0] + 0.5 * losses[1] + losses[2]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2, foreach=True)
        optimiser.step()
        yield losses.detach().numpy()
