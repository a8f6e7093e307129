"""Generated tissue, and random smooth fields, to train on."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gaussiandir.dense.filters import smoothed


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], scale: float, channels: int = 1) -> Tensor:
    """Noise of unit variance that varies over about `scale` voxels, shaped (1, channels, *shape)."""
    knots = [int(size / scale) + 4 for size in shape]
    noise = smoothed(torch.from_numpy(random.standard_normal((1, channels, *knots), np.float32)), 1)
    return functional.interpolate(noise[..., 1:-1, 1:-1, 1:-1], shape, mode="trilinear", align_corners=True) * 5


def generated_tissue(random: np.random.Generator, side: int = 96) -> np.ndarray:
    """A cube with values in 0..1: regions with sharp borders, layers, fibres, cells, grain and empty space."""
    shape = (side,) * 3

    def noise(low: float, high: float, channels: int = 1) -> Tensor:
        return smooth_noise(random, shape, log_uniform(random, low, high), channels)[0]

    regions = (noise(6, 20, 6) + 0.25 * noise(2, 5, 6)).movedim(0, -1).contiguous().argmax(-1)

    def by_region() -> Tensor:
        return torch.from_numpy(random.random(6, np.float32))[regions]

    def sometimes(most: float) -> float:
        return most * random.random() * (random.random() < 0.6)

    tissue = 0.2 + log_uniform(random, 0.1, 0.8) * by_region()
    tissue += sometimes(0.15) * by_region() * torch.sin(random.uniform(3, 9) * noise(12, 30)[0])
    tissue += (
        random.choice([-1, 1]) * sometimes(0.6) * torch.exp(-random.uniform(20, 80) * (noise(5, 12, 2) ** 2).sum(0))
    )
    cells = torch.from_numpy(random.random(shape, np.float32)) < log_uniform(random, 5e-4, 0.02) * by_region()
    tissue += sometimes(6) * smoothed(cells.float(), 1)
    for low, high in ((1, 1.5), (1.5, 3), (3, 8)):
        tissue += log_uniform(random, 0.005, 0.08) * noise(low, high)[0]
    tissue *= noise(20, 40)[0] > random.uniform(-2, -0.3)
    tissue = torch.lerp(tissue, smoothed(tissue, 1), random.uniform(0.3, 1))
    return (tissue / tissue.flatten()[::7].quantile(0.999).clamp(min=0.1)).clamp(0, 1).numpy()
