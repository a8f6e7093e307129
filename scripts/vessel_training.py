"""Training the vessel U-Net on labelled photographs, as other cameras might have taken them, and measuring it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gaussiandir.photograph import Photograph, View
from gaussiandir.retina.pipelines.eyeliner.segmentation import SIZE, VesselNet, network_input, segment

_PATCH, _BATCH = 128, 4
_STEPS_PER_NEW_VIEW = 5


@dataclass(frozen=True, eq=False)
class Labelled:
    """`labels` is shaped (size, size, 2): the share of each pixel that is vessel, and that is disc."""

    view: View
    labels: np.ndarray


def augmented(example: Labelled, random: np.random.Generator) -> Labelled:
    size = int(random.integers(512, 704))
    middle = (example.view.size - 1) / 2
    matrix = cv2.getRotationMatrix2D((middle, middle), random.uniform(0, 360), size / example.view.size)
    matrix[:, 2] += (size - example.view.size) / 2
    colour, mask, labels = (
        cv2.warpAffine(cv2.flip(image, flip), matrix, (size, size))
        for flip in [int(random.choice([-1, 1]))]
        for image in (example.view.colour, example.view.mask.astype(np.float32), example.labels)
    )
    inside = mask > 0.999
    colour = _photographed(_diseased(colour, random), random) * inside[..., None]
    return Labelled(replace(example.view, colour=colour, mask=inside), labels * inside[..., None])


def _cloud(size: int, cells: int, random: np.random.Generator) -> np.ndarray:
    return cv2.resize(random.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def _diseased(colour: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Clusters of exudates and haemorrhages, and the mottle of a choroid that shows through."""
    size = len(colour)
    gain = 1 + _cloud(size, int(random.integers(30, 120)), random) * random.uniform(0, 0.025)
    for low, high in ((0.15, 0.8), (-0.45, -0.1), (0.1, 0.5)):
        if random.random() < 0.5:
            spots = _cloud(size, int(random.integers(15, 110)), random) + 0.8 * _cloud(size, 6, random)
            gain *= 1 + np.clip(2 * (spots - random.uniform(1.8, 2.8)), 0, 1) * random.uniform(low, high)
    return colour * gain[..., None]


def _photographed(colour: np.ndarray, random: np.random.Generator) -> np.ndarray:
    size = len(colour)
    if random.random() < 0.25:
        colour = cv2.transform(colour, np.tile(random.dirichlet([2, 4, 1]), (3, 1)))
    colour = np.maximum(colour, 0) ** random.uniform(0.7, 1.5) * random.uniform(0.6, 1.3, 3).astype(np.float32)
    radii = np.linspace(-1, 1, size, dtype=np.float32) ** 2
    light = np.exp(_cloud(size, 4, random) * random.uniform(0, 0.4) - np.add.outer(radii, radii) * random.uniform(0, 1))
    haze = np.exp(0.4 * _cloud(size, 3, random)) * random.uniform(0, 0.7) ** 2
    colour = cv2.GaussianBlur(colour * light[..., None] + haze[..., None], (0, 0), 0.2 + 2 * random.random() ** 3)
    noise = cv2.GaussianBlur(random.standard_normal((size, size), np.float32), (0, 0), random.uniform(0.3, 1))
    return np.clip(colour + noise[..., None] * (0.025 * random.random() ** 2), 0, random.uniform(0.9, 2))


def labelled(pixels: np.ndarray, vessels: np.ndarray, disc: np.ndarray) -> Labelled:
    view = Photograph(pixels).view(SIZE)
    places = view.to_photograph(np.indices((SIZE, SIZE)).T).astype(np.float32, order="C")
    labels = cv2.remap(np.dstack([vessels > 0, disc > 0]).astype(np.float32), places, None, cv2.INTER_LINEAR)
    return Labelled(view, labels * view.mask[..., None])


def _patch(stack: np.ndarray, near_disc: bool, random: np.random.Generator) -> np.ndarray:
    corner = random.integers(0, stack.shape[1] - _PATCH, 2)
    if near_disc and len(disc := np.argwhere(stack[-1, ::4, ::4] > 0.5)):
        corner = 4 * disc[random.integers(len(disc))] - _PATCH // 2
    top, left = np.clip(corner, 0, stack.shape[1] - _PATCH)
    return stack[:, top : top + _PATCH, left : left + _PATCH]


def _batches(examples: Sequence[Labelled], random: np.random.Generator) -> Iterator[Tensor]:
    """Inputs, then labels. Whole views are dear to make, so each serves for a while."""
    pool: deque[np.ndarray] = deque(maxlen=16)
    while True:
        example = augmented(examples[int(random.integers(len(examples)))], random)
        pool.append(np.concatenate([network_input(example.view), np.moveaxis(example.labels, 2, 0)]))
        for _ in range(_STEPS_PER_NEW_VIEW):
            chosen = random.integers(len(pool), size=_BATCH)
            yield torch.from_numpy(np.stack([_patch(pool[at], row == 0, random) for row, at in enumerate(chosen)]))


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    found = logits.sigmoid()
    dice = (2 * (found * labels).sum((0, 2, 3)) + 1) / ((found + labels).sum((0, 2, 3)) + 1)
    return functional.binary_cross_entropy_with_logits(logits, labels) + 0.5 * (1 - dice).mean()


def train(examples: Sequence[Labelled], steps: int, seed: int) -> VesselNet:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = VesselNet()
    torch.nn.init.constant_(network.head.bias, -2)  # type: ignore[arg-type]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.006, steps, pct_start=0.1)
    for _, batch in zip(range(steps), _batches(examples, np.random.default_rng(seed)), strict=False):
        optimiser.zero_grad()
        _loss(network(batch[:, :3]).contiguous(), batch[:, 3:]).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def dice_scores(network: VesselNet, example: Labelled) -> dict[str, float]:
    found = segment(network, example.view)
    masks = np.dstack([found.vessels > 0.5, found.disc]), example.labels > 0.5
    vessels, disc = 2 * (masks[0] & masks[1]).sum((0, 1)) / np.maximum(np.sum(masks, (0, 1, 2)), 1)
    return {"vessels": round(float(vessels), 3), "disc": round(float(disc), 3)}
