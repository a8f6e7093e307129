"""Training GeoFormer on two spoilt views of one photograph, a homography apart. One seed and thread give one result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from gaussiandir.photograph import Photograph, View, flattened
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
from gaussiandir.retina.pipelines.matches import Homography

_RADIUS = 0.4925 * WORKING_SIZE
_PIXELS = np.stack(np.meshgrid(*[np.arange(WORKING_SIZE, dtype=np.float32) - WORKING_SIZE // 2] * 2), axis=-1)
_FIELD = np.linalg.norm(_PIXELS, axis=-1) < _RADIUS
_CROP = 176
_CROPS_OF_A_PAIR = 4
_BATCH = 2
_WINDOWS = 40
_LEARNING_RATE = 0.004


@dataclass(frozen=True, eq=False)
class WarpedPair:
    fixed: View
    moving: View
    fixed_to_moving: Homography


def widened(photograph: Photograph) -> np.ndarray:
    """The green channel, mirrored at its rim to twice the size, so that no edge moves along with the retina."""
    view = photograph.view(WORKING_SIZE)
    rim = np.linalg.norm(_PIXELS[~view.mask], axis=-1).min() - 4
    places = np.stack(np.meshgrid(*[np.arange(2 * WORKING_SIZE) - WORKING_SIZE] * 2), axis=-1)
    radii = np.linalg.norm(places, axis=-1, keepdims=True) + 1e-6
    mirrored = places / radii * np.minimum(radii, 2 * rim - radii) + WORKING_SIZE // 2
    return cv2.remap(view.green / np.median(view.green[view.mask]), mirrored.astype(np.float32), None, cv2.INTER_LINEAR)


def _placed(x: float, y: float, turn: float = 0, scale: float = 1) -> np.ndarray:
    cosine, sine = scale * np.cos(turn), scale * np.sin(turn)
    return np.array([[cosine, -sine, x], [sine, cosine, y], [0, 0, 1]])


def warped_pair(retina: np.ndarray, random: np.random.Generator) -> WarpedPair:
    """`retina` is a widened photograph. The views' centres are up to 0.6 diameters apart."""
    mirror = np.diag([random.choice([-1, 1]), 1, 1])
    x, y = WORKING_SIZE + random.normal(0, 15, 2)
    common = _placed(x, y, random.uniform(0, 2 * np.pi), random.uniform(0.75, 1.1)) @ mirror
    apart = 0.3 * WORKING_SIZE * random.uniform() * np.exp(2j * np.pi * random.uniform())
    to_retina = []
    for offset in (apart, -apart):
        skew = np.eye(3) + random.normal(size=(3, 3)) * [[0.025, 0.025, 0], [0.025, 0.025, 0], [8e-5, 8e-5, 0]]
        own = _placed(offset.real, offset.imag, random.normal(0, np.radians(8)), np.exp(random.normal(0, 0.05)))
        to_retina.append(common @ own @ skew @ _placed(-WORKING_SIZE / 2, -WORKING_SIZE / 2))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fixed, moving = (
        _spoilt(cv2.warpPerspective(retina, matrix, _FIELD.shape, flags=flags), random) for matrix in to_retina
    )
    return WarpedPair(fixed, moving, Homography(np.linalg.solve(to_retina[1], to_retina[0])))


def _noise(random: np.random.Generator, cells: int) -> np.ndarray:
    return cv2.resize(random.standard_normal((cells, cells), np.float32), _FIELD.shape, interpolation=cv2.INTER_CUBIC)


def _spoilt(green: np.ndarray, random: np.random.Generator) -> View:
    lesions = np.zeros_like(green)
    for _ in range(random.choice([0, 15, 120])):
        centre, axes = random.integers(WORKING_SIZE, size=2), 1 + random.exponential(2.5) * random.uniform(0.5, 1.5, 2)
        cv2.ellipse(
            lesions, (centre.tolist(), (2 * axes).tolist(), random.uniform(0, 180)), (random.normal(0, 0.2),), -1
        )
    green = green.clip(0.01) ** random.uniform(0.6, 1.5) * (1 + cv2.GaussianBlur(lesions, (0, 0), 1.2))
    green = cv2.GaussianBlur(green, (0, 0), min(0.3 + random.exponential(0.6), 3))
    clarity = (random.uniform(0.5, 1) + 0.2 * _noise(random, 6)).clip(0.15, 1)
    green = (clarity * green + 1 - clarity) * np.exp(0.15 * _noise(random, 5))
    # Both views inherit one photograph's grain, which real pairs never share. Fresh noise at every scale buries it.
    for cells, most in ((WORKING_SIZE, 0.02), (240, 0.012), (100, 0.01), (40, 0.012)):
        green += most * random.uniform(0.2, 1) ** 2 * _noise(random, cells)
    colour = np.broadcast_to((green.clip(0) * _FIELD / 3)[..., None], (*_FIELD.shape, 3))
    return View(colour, _FIELD, np.ones(2), np.zeros(2))


@dataclass(frozen=True, eq=False)
class _Crops:
    images: np.ndarray
    masks: np.ndarray
    fixed_to_moving: Homography


def _crops(retinas: Sequence[np.ndarray], random: np.random.Generator) -> Iterator[_Crops]:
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
            from_fixed, from_moving = (np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) for x, y in corners)
            images, masks = map(np.stack, zip(*cut, strict=True))
            yield _Crops(
                images, masks, Homography(np.linalg.solve(from_moving, pair.fixed_to_moving.matrix @ from_fixed))
            )


def _losses(
    network: GeoFormer, fixed: Features, moving: Features, truth: Homography, random: np.random.Generator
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
    network.train()
    for step in range(steps):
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
