"""GeoFormer's training pairs: two views of one photograph, as from other visits, gazes and cameras."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaussiandir.photograph import Photograph, View
from gaussiandir.retina.pipelines.geoformer.network import WORKING_SIZE
from gaussiandir.retina.pipelines.matches import Homography

_RADIUS = 0.4925 * WORKING_SIZE
_PIXELS = np.stack(np.meshgrid(*[np.arange(WORKING_SIZE, dtype=np.float32) - WORKING_SIZE // 2] * 2), axis=-1)
_SQUARED_RADII = np.square(_PIXELS / _RADIUS).sum(axis=-1, keepdims=True)
_FIELD = _SQUARED_RADII[..., 0] < 1


@dataclass(frozen=True, eq=False)
class Retina:
    """A green channel is `ground` times `vessels`. They are kept apart so that each can change by itself."""

    ground: np.ndarray
    vessels: np.ndarray


def widened(photograph: Photograph) -> Retina:
    """Mirrored at its rim to twice the size, so that no edge moves along with the retina."""
    view = photograph.view(WORKING_SIZE)
    rim = np.linalg.norm(_PIXELS[~view.mask], axis=-1).min() - 4
    places = np.stack(np.meshgrid(*[np.arange(2 * WORKING_SIZE) - WORKING_SIZE] * 2), axis=-1)
    radii = np.linalg.norm(places, axis=-1, keepdims=True) + 1e-6
    mirrored = (places / radii * np.minimum(radii, 2 * rim - radii) + WORKING_SIZE // 2).astype(np.float32)
    green = cv2.remap(view.green / np.median(view.green[view.mask]), mirrored, None, cv2.INTER_LINEAR).clip(0.05)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
    ground = cv2.GaussianBlur(cv2.morphologyEx(cv2.GaussianBlur(green, (0, 0), 1), cv2.MORPH_CLOSE, disc), (0, 0), 2)
    return Retina(ground, green / ground)


@dataclass(frozen=True, eq=False)
class _Camera:
    """A pixel at r radii from the centre sees what a flat retina would show at r / (1 − `curvature` r²)."""

    flat_to_retina: Homography
    curvature: float

    def photographed(self, image: np.ndarray) -> np.ndarray:
        flat = _PIXELS / (1 - self.curvature * _SQUARED_RADII)
        return cv2.remap(image, cv2.perspectiveTransform(flat, self.flat_to_retina.matrix), None, cv2.INTER_LINEAR)

    def to_retina(self, pixels: np.ndarray) -> np.ndarray:
        centred = pixels - WORKING_SIZE // 2
        return self.flat_to_retina(centred / (1 - self._bend(centred)))

    def to_pixels(self, places: np.ndarray) -> np.ndarray:
        flat = self.flat_to_retina.inverse()(places)
        return 2 * flat / (1 + np.sqrt(1 + 4 * self._bend(flat))) + WORKING_SIZE // 2

    def _bend(self, centred: np.ndarray) -> np.ndarray:
        return self.curvature * np.square(centred / _RADIUS).sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class WarpedPair:
    fixed: View
    moving: View
    _cameras: tuple[_Camera, _Camera]

    def fixed_to_moving(self, points: np.ndarray) -> np.ndarray:
        return self._cameras[1].to_pixels(self._cameras[0].to_retina(points))


def _placed(x: float, y: float, turn: float = 0, scale: float = 1) -> np.ndarray:
    cosine, sine = scale * np.cos(turn), scale * np.sin(turn)
    return np.array([[cosine, -sine, x], [sine, cosine, y], [0, 0, 1]])


def warped_pair(retina: Retina, random: np.random.Generator) -> WarpedPair:
    """The views' centres are up to 0.6 diameters apart. Most pairs are turned and magnified a little, some a lot."""
    mirror = np.diag([random.choice([-1, 1]), 1, 1])
    x, y = WORKING_SIZE + random.normal(0, 15, 2)
    common = _placed(x, y, random.uniform(0, 2 * np.pi), random.uniform(0.65, 1.1)) @ mirror
    apart = 0.3 * WORKING_SIZE * random.uniform() * np.exp(2j * np.pi * random.uniform())
    turn = np.radians(random.uniform(-1, 1) * random.choice([10, 25, 50]))
    scale = random.choice([1.1, 1.2, 1.5]) ** random.uniform(-1, 1)
    curvature = random.uniform(0, 0.08)

    def camera(side: int) -> _Camera:
        skew = np.eye(3) + random.normal(size=(3, 3)) * [[0.025, 0.025, 0], [0.025, 0.025, 0], [8e-5, 8e-5, 0]]
        own = _placed(side * apart.real, side * apart.imag, side * turn / 2, scale ** (side / 2))
        return _Camera(Homography(common @ own @ skew), curvature)

    cameras = camera(1), camera(-1)
    fixed, moving = (_spoilt(_diseased(_seen(retina, each, random), random), random) for each in cameras)
    return WarpedPair(fixed, moving, cameras)


def _noise(random: np.random.Generator, cells: int) -> np.ndarray:
    return cv2.resize(random.standard_normal((cells, cells), np.float32), _FIELD.shape, interpolation=cv2.INTER_CUBIC)


def _seen(retina: Retina, camera: _Camera, random: np.random.Generator) -> np.ndarray:
    """One view in four is like an angiogram's negative: other ground, bolder vessels, and fine lines of its own."""
    ground, vessels = (camera.photographed(each).clip(0.05) for each in (retina.ground, retina.vessels))
    if random.uniform() > 0.25:
        return ground * vessels
    bolder = cv2.erode(vessels, np.ones((3, 3), np.uint8))
    vessels = vessels + random.uniform(0, 0.7) * (bolder - vessels)
    depth = np.tanh((1 - vessels) * random.uniform(3, 12)) * (1 + 0.25 * _noise(random, 12))
    capillaries = np.exp(-8 * _noise(random, int(random.integers(40, 130))) ** 2) * random.uniform(0, 0.15)
    return ground ** random.uniform(-1, 0.5) * np.exp(-0.35 * (depth + capillaries))


def _diseased(green: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With spots that the vessels show through, and now and then with ragged patches that hide them."""
    spots = np.zeros_like(green)
    for _ in range(random.choice([0, 15, 120])):
        centre, axes = random.integers(WORKING_SIZE, size=2), 1 + random.exponential(2.5) * random.uniform(0.5, 1.5, 2)
        cv2.ellipse(spots, (centre.tolist(), (2 * axes).tolist(), random.uniform(0, 180)), (random.normal(0, 0.2),), -1)
    green = green * (1 + cv2.GaussianBlur(spots, (0, 0), 1.2))
    if random.uniform() > 0.15:
        return green
    height = _noise(random, int(random.integers(8, 30))) + 0.25 * _noise(random, 70)
    cover = ((height - random.uniform(0.8, 1.6)) * random.uniform(3, 20)).clip(0, 1)
    return green + cover * (random.uniform(0.3, 1.8) - green)


def _spoilt(green: np.ndarray, random: np.random.Generator) -> View:
    green = green.clip(0.01) ** random.uniform(0.6, 1.5)
    green = cv2.GaussianBlur(green, (0, 0), min(0.3 + random.exponential(0.7), 3.5))
    clarity = (random.uniform(0.4, 1) + 0.2 * _noise(random, 6)).clip(0.15, 1)
    green = (clarity * green + 1 - clarity) * np.exp(0.15 * _noise(random, 5))
    # Both views inherit one photograph's grain, which real pairs never share. Fresh noise at every scale buries it.
    for cells, most in ((WORKING_SIZE, 0.02), (240, 0.012), (100, 0.01), (40, 0.012)):
        green += most * random.uniform(0.2, 1) ** 2 * _noise(random, cells)
    colour = np.broadcast_to((green.clip(0) * _FIELD / 3)[..., None], (*_FIELD.shape, 3))
    return View(colour, _FIELD, np.ones(2), np.zeros(2))
