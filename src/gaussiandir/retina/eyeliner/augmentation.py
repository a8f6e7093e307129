"""A labelled photograph as another camera might have taken it, on a worse day, of a sicker eye."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from gaussiandir.retina.photograph import View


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
