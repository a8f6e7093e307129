"""Ways to make a fundus photograph harder to register. Each takes and gives float RGB from 0 to 1, and landmarks."""

from collections.abc import Callable

import cv2
import numpy as np

Spoilt = tuple[np.ndarray, np.ndarray]
Spoiler = Callable[[np.ndarray, np.ndarray, np.random.Generator], Spoilt]


def _clouds(size: int, across: int, random: np.random.Generator) -> np.ndarray:
    small = random.random((across, across), np.float32)
    return cv2.resize(small, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]


def _lit(image: np.ndarray) -> np.ndarray:
    return image[..., :1] > 0.03


def darkened(image: np.ndarray, points: np.ndarray, random: np.random.Generator) -> Spoilt:
    """Between a tenth and a fifth of the light, unevenly, with sensor noise of two grey levels."""
    noise = random.standard_normal(image.shape, np.float32) * (2 / 255)
    return image * (0.1 + 0.1 * _clouds(len(image), 3, random)) + noise, points


def hazy(image: np.ndarray, points: np.ndarray, random: np.random.Generator) -> Spoilt:
    """A cloudy veil, as from a cataract, leaves 10 to 30% of the contrast."""
    clear = 0.1 + 0.2 * _clouds(len(image), 5, random)
    noise = random.standard_normal(image.shape, np.float32) * (1 / 255)
    return (image * clear + (1 - clear) * np.float32([0.8, 0.65, 0.5]) + noise) * _lit(image), points


def blurred(image: np.ndarray, points: np.ndarray, random: np.random.Generator) -> Spoilt:
    """A sigma of 1/240 of the width, about the radius of the thickest vessels."""
    noise = random.standard_normal(image.shape, np.float32) * (1 / 255)
    return cv2.GaussianBlur(image, (0, 0), len(image) / 240) + noise, points


def turned(image: np.ndarray, points: np.ndarray, random: np.random.Generator) -> Spoilt:
    """By 30 to 330 degrees, and magnified up to 1.3 times."""
    matrix = cv2.getRotationMatrix2D(((len(image) - 1) / 2,) * 2, random.uniform(30, 330), random.uniform(1, 1.3))
    return cv2.warpAffine(image, matrix, image.shape[:2]), points @ matrix[:, :2].T + matrix[:, 2]


def with_lesions(image: np.ndarray, points: np.ndarray, random: np.random.Generator) -> Spoilt:
    """Ragged, opaque bleeds and exudates over 30% of the field of view."""
    for colour in ([0.3, 0.03, 0.02], [0.95, 0.85, 0.5]):
        height = _clouds(len(image), 7, random) + 0.15 * _clouds(len(image), 50, random)
        cover = np.clip((height - np.quantile(height[_lit(image)][::50], 0.835)) * 60, 0, 1) * _lit(image)
        image = image * (1 - cover) + cover * np.float32(colour) * (0.85 + 0.15 * _clouds(len(image), 90, random))
    return image, points


def everything(image: np.ndarray, points: np.ndarray, random: np.random.Generator) -> Spoilt:
    """Lesions, blur, haze and a turn together."""
    for spoil in (with_lesions, blurred, hazy, turned):
        image, points = spoil(image, points, random)
    return image, points


SPOILERS: dict[str, Spoiler] = {
    spoil.__name__: spoil for spoil in (darkened, hazy, blurred, turned, with_lesions, everything)
}
