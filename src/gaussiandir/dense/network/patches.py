"""Pairs of training patches, generated or drawn where Canny finds edges, under random warps and intensities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.feature import canny
from torch import Tensor
from torch.nn import functional

from gaussiandir.dense.network.tensors import doubled, sampled, smoothed, voxel_indices
from gaussiandir.dense.settings import TrainingSettings

_CANNY_THRESHOLDS = 0.02, 0.5
_CANNY_SLICES = 48
_CANDIDATE_STEP = 4
_DRAWS_FROM_ONE_CUBE = 24
_VALIDATION_PAIRS = 12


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


def edge_shares(volume: np.ndarray, patch: int) -> np.ndarray:
    """The share of Canny edges in the patch around every fourth voxel. As in MATLAB, the thresholds are fractions
    of a slice's steepest slope.
    """
    step = _CANDIDATE_STEP
    stride = step * -(-len(volume) // (step * _CANNY_SLICES))
    shares = []
    for image in volume[::stride]:
        blurred = ndimage.gaussian_filter(image, 1)
        steepest = max(float(np.hypot(ndimage.sobel(blurred, 0), ndimage.sobel(blurred, 1)).max()), 0.05)
        edges = canny(image, 1, *(steepest * threshold for threshold in _CANNY_THRESHOLDS), mode="nearest")
        shares.append(ndimage.uniform_filter(edges.astype(np.float32), patch)[::step, ::step])
    every = np.repeat(shares, stride // step, axis=0)[: -(-len(volume) // step)]
    return ndimage.uniform_filter1d(every, max(patch // step, 1), axis=0)


@dataclass(frozen=True)
class Batch:
    """Fixed and moving patches as two channels. `clean` is without the changes of `seen`.

    `flows` has the warp that each pair was made with, on the nodes, or None for two animals.
    """

    seen: Tensor
    clean: Tensor
    flows: list[Tensor | None]


def _random_flow(random: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
    nodes = tuple((size + 1) // 2 for size in shape)
    scale = log_uniform(random, 3.5, 16)
    flow = smoothed(smooth_noise(random, nodes, scale, 3), 1)
    length = random.uniform(0.8, 4) if random.random() < 0.55 else log_uniform(random, 0.1, 1)
    return doubled(flow * (min(length, scale / 2) / 1.6), shape)


def _changed(random: np.random.Generator, patch: Tensor, severity: float) -> Tensor:
    """Another scan of the same tissue: other contrast, shading, focus, stripes and noise, and detail of its own."""
    shape = tuple(patch.shape[2:])

    def noise(scale: float) -> Tensor:
        return doubled(smooth_noise(random, tuple((size + 1) // 2 for size in shape), scale / 2), shape)

    if random.random() < 0.3:
        patch = torch.lerp(patch, smoothed(patch, 1), severity * random.random())
    patch = patch.clamp(min=1e-6) ** float(np.exp(0.35 * severity * random.normal()))
    patch = patch * (1 + 0.15 * severity * random.random() * noise(24))
    if random.random() < 0.5:
        patch = patch * (1 + 0.08 * severity * random.random() * noise(log_uniform(random, 2, 8)))
    if random.random() < 0.25:  # What blocks a light sheet casts a long shadow.
        across = list(shape)
        across[random.integers(3)] = 1
        patch = patch * (1 + 0.08 * severity * random.random() * smooth_noise(random, tuple(across), 2))
    grain = torch.from_numpy(random.random(patch.shape, np.float32)) - 0.5
    return (patch + severity * log_uniform(random, 0.005, 0.15) * grain).clamp(0, 1)


def draw_pair(
    random: np.random.Generator, fixed: np.ndarray, moving: np.ndarray, centre: np.ndarray, patch: int
) -> Batch:
    """Patches of two aligned volumes, or twice of one, at any angle and zoom, the fixed one under a random warp."""
    shape = (patch,) * 3
    zoom = log_uniform(random, 0.7, 1.6) if random.random() < 0.7 else log_uniform(random, 0.25, 0.7)
    axes = Rotation.from_quat(random.normal(size=4)).as_matrix() * zoom * np.exp(0.15 * random.normal(size=3))
    flow = _random_flow(random, shape) * (1 if fixed is moving else 0.3)  # two animals differ enough as they are
    offsets = voxel_indices(shape) - (patch - 1) / 2
    middle, clean = torch.from_numpy(centre).float().view(1, 3, 1, 1, 1), []
    for volume, places in ((fixed, offsets + flow), (moving, offsets)):
        indices = torch.einsum("ab,nb...->na...", torch.from_numpy(axes).float(), places)
        clean.append(sampled(torch.from_numpy(volume)[None, None], indices + middle))
    severity, gain = random.random(), log_uniform(random, 0.4, 1)
    seen = [gain * _changed(random, image, severity) for image in clean]
    return Batch(torch.cat(seen, 1), torch.cat(clean, 1), [flow[..., ::2, ::2, ::2] if fixed is moving else None])


def stacked(pairs: Sequence[Batch]) -> Batch:
    return Batch(
        torch.cat([pair.seen for pair in pairs]),
        torch.cat([pair.clean for pair in pairs]),
        [flow for pair in pairs for flow in pair.flows],
    )


class PatchSource:
    """Batches from aligned volumes in 0..1, and from generated tissue. Each step's batch follows from the seed."""

    def __init__(self, volumes: Sequence[np.ndarray], settings: TrainingSettings) -> None:
        self._volumes, self._settings = volumes, settings
        self._shares = [edge_shares(volume, settings.patch) for volume in volumes]
        self._cube: tuple[int, np.ndarray] | None = None

    def batch(self, step: int) -> Batch:
        settings, pairs = self._settings, []
        for draw in range(step * settings.batch_size, (step + 1) * settings.batch_size):
            random = np.random.default_rng([settings.seed, 0, draw])
            if int((draw + 1) * settings.generated) > (count := int(draw * settings.generated)):
                cube = self._generated(count // _DRAWS_FROM_ONE_CUBE)
                pairs.append(draw_pair(random, cube, cube, random.uniform(0.35, 0.65, 3) * cube.shape, settings.patch))
            else:
                fixed, other = random.integers(len(self._volumes), size=2)
                pairs.append(self._pair(random, fixed, other if random.random() < 0.5 else fixed, held_out=False))
        return stacked(pairs)

    def validation(self) -> list[Batch]:
        """Known warps, around places where no training patch is centred."""
        random = np.random.default_rng([self._settings.seed, 1])
        numbers = [number % len(self._volumes) for number in range(_VALIDATION_PAIRS)]
        return [self._pair(random, number, number, held_out=True) for number in numbers]

    def _generated(self, number: int) -> np.ndarray:
        if self._cube is None or self._cube[0] != number:
            self._cube = number, generated_tissue(np.random.default_rng([self._settings.seed, 2, number]))
        return self._cube[1]

    def _pair(self, random: np.random.Generator, fixed: int, moving: int, *, held_out: bool) -> Batch:
        shares = np.minimum(self._shares[fixed], self._shares[moving])
        # Smooth tissue has few patches with the paper's share of edges, so its richest third always qualifies.
        places = np.flatnonzero(shares >= min(self._settings.edge_share, np.quantile(shares, 2 / 3)))
        split = len(places) * 9 // 10
        place = random.choice(places[split:] if held_out else places[: max(split, 1)])
        centre = _CANDIDATE_STEP * (np.unravel_index(place, shares.shape) + random.uniform(-0.5, 0.5, 3))
        return draw_pair(random, self._volumes[fixed], self._volumes[moving], centre, self._settings.patch)
