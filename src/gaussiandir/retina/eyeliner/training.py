"""Training the U-Net on photographs with masks, and measuring it."""

from collections import deque
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gaussiandir.retina.eyeliner.augmentation import Labelled, augmented
from gaussiandir.retina.eyeliner.network import VesselNet, network_input
from gaussiandir.retina.eyeliner.segmentation import SIZE, segment
from gaussiandir.retina.photograph import Photograph

_PATCH, _BATCH = 128, 4
_STEPS_PER_NEW_VIEW = 5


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
