"""Training pairs: two differently spoilt views of one photograph, a random homography apart."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaussiandir.retina.geoformer.network import WORKING_SIZE
from gaussiandir.retina.models import Homography
from gaussiandir.retina.photograph import Photograph, View

_RADIUS = 0.4925 * WORKING_SIZE
_PIXELS = np.stack(np.meshgrid(*[np.arange(WORKING_SIZE, dtype=np.float32) - WORKING_SIZE // 2] * 2), axis=-1)
_FIELD = np.linalg.norm(_PIXELS, axis=-1) < _RADIUS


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
