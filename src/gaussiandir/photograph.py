"""A fundus photograph, its field of view, its vessels whatever the exposure, and copies at a working size."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

import cv2
import numpy as np

CHECK_SIZE = 384  # of the view in which vessels are counted and compared
_OUTLINE_SIZE = 256
_EDGE_LEVEL = 0.05
# From points shaped (..., 2) to points of the same shape.
PointMap = Callable[[np.ndarray], np.ndarray]
# Blood absorbs light, and dye shines. Early in an angiogram the dye has reached the arteries, but not yet the veins.
Polarity = Literal["dark", "bright", "mixed"]


def _can_halve(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    return all(side % 2 == 0 and side >= 2 * least for side, least in zip(shape[:2], wanted[:2], strict=True))


def resized(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Averaged when it shrinks. Pixel edges stay aligned, so index i lies at (i + 0.5) × factor − 0.5."""
    # OpenCV halves several times faster than it shrinks by other factors.
    while _can_halve(image.shape, shape):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    method = cv2.INTER_AREA if shape[0] <= image.shape[0] else cv2.INTER_CUBIC
    return cv2.resize(image, (shape[1], shape[0]), interpolation=method)


@dataclass(frozen=True, eq=False)
class View:
    """The field of view, filling a square. `colour` is float32 RGB, from 0 to about 1, and 0 outside `mask`."""

    colour: np.ndarray
    mask: np.ndarray
    step: np.ndarray
    origin: np.ndarray

    @property
    def size(self) -> int:
        return len(self.mask)

    @cached_property
    def green(self) -> np.ndarray:
        """The channel in which vessels are darkest."""
        return np.ascontiguousarray(self.colour[..., 1])

    def to_photograph(self, points: np.ndarray) -> np.ndarray:
        return points * self.step + self.origin

    def from_photograph(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.step


@dataclass(frozen=True, eq=False)
class Photograph:
    """`pixels` is shaped (rows, columns) or, for RGB, (rows, columns, 3), and is uint8, uint16 or float32.

    `polarity` is how its vessels are taken to look. Its views are redrawn so that such vessels are dark.
    """

    pixels: np.ndarray
    polarity: Polarity = "dark"
    _views: dict[tuple[int, Polarity], View] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[:2]

    @cached_property
    def _halved(self) -> np.ndarray:
        return resized(self.pixels, tuple(side // 2 for side in self.shape))

    @cached_property
    def outline(self) -> np.ndarray:
        """The corners of the convex polygon that shows retina: the whole frame, if there is no plain border."""
        stride = max(max(self.shape) // (3 * _OUTLINE_SIZE), 1)
        sparse = np.ascontiguousarray(self.pixels[stride // 2 :: stride, stride // 2 :: stride], np.float32)
        shape = tuple(max(round(side * _OUTLINE_SIZE / max(self.shape)), 1) for side in self.shape)
        small = np.atleast_3d(resized(sparse, shape))
        rim = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
        corners = small[[0, 0, -1, -1], [0, -1, 0, -1]]
        border = min(corners, key=lambda colour: np.percentile(np.abs(rim - colour).max(axis=1), 25))
        contrast = np.abs(small - border).max(axis=2)
        lit = (contrast > _EDGE_LEVEL * np.percentile(contrast, 90)).astype(np.uint8)
        # Opening takes off lettering, and the tab that marks the photograph's top.
        lit = cv2.morphologyEx(lit, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15)))
        contours = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        largest = max(map(cv2.contourArea, contours), default=0)
        if largest < 0.02 * lit.size:
            return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(self.shape[::-1]) - 1.0)
        hull = cv2.convexHull(np.concatenate([part for part in contours if cv2.contourArea(part) > 0.1 * largest]))
        return (hull[:, 0] + 0.5) * np.divide(self.shape, shape)[::-1] - 0.5

    @property
    def centre(self) -> np.ndarray:
        return (self.outline.min(axis=0) + self.outline.max(axis=0)) / 2

    @property
    def diameter(self) -> float:
        return float(np.ptp(self.outline, axis=0).max())

    def shows(self, points: np.ndarray) -> np.ndarray:
        """True for each point, of any leading shape, that lies in the field of view."""
        view = self.view(_OUTLINE_SIZE)
        indices = np.clip(np.nan_to_num(np.rint(view.from_photograph(points)), nan=-1), -1, view.size).astype(int) + 1
        return np.pad(view.mask, 1)[indices[..., 1], indices[..., 0]]

    def view(self, size: int) -> View:
        """Made once for each size. A grey photograph gets three equal channels."""
        if (size, "dark") not in self._views:
            self._views[size, "dark"] = self._made_view(size)
        if (size, self.polarity) not in self._views:
            self._views[size, self.polarity] = _with_dark_vessels(self._views[size, "dark"], self.polarity)
        return self._views[size, self.polarity]

    def read_as(self, polarity: Polarity) -> "Photograph":
        """The two share their views."""
        return self if polarity == self.polarity else replace(self, polarity=polarity)

    def _made_view(self, size: int) -> View:
        shape = tuple(max(round(side * size / self.diameter), 1) for side in self.shape)
        step = np.divide(self.shape, shape)[::-1]
        corner = np.rint((self.centre + 0.5) / step - size / 2).astype(int)
        # Halving a large photograph is most of the work, and the same for every size.
        pixels = self._halved if _can_halve(self.shape, shape) else self.pixels
        padded = np.pad(np.atleast_3d(resized(pixels, shape)), [(size // 2 + 1,) * 2] * 2 + [(0, 0)])
        left, top = corner + size // 2 + 1
        colour = padded[top : top + size, left : left + size].astype(np.float32)
        origin = (corner + 0.5) * step - 0.5
        # The rim of the field of view is dim, and its edge would be the strongest feature of all.
        inner = self.centre + 0.985 * (self.outline - self.centre)
        mask = np.zeros((size, size), np.uint8)
        cv2.fillConvexPoly(mask, np.rint((inner - origin) / step * 16).astype(np.int32), (1,), shift=4)
        brightest = np.percentile(colour[::4, ::4][mask[::4, ::4] > 0], 99.9) if mask[::4, ::4].any() else 0
        colour *= (mask / np.float32(brightest if brightest > 0 else 1))[..., None]
        return View(np.repeat(colour, 3 // colour.shape[2], axis=2), mask > 0, step, origin)


def _with_dark_vessels(view: View, polarity: Polarity) -> View:
    """The negative; or for mixed vessels, every departure from the median around it, drawn dark."""
    light = view.colour
    if polarity == "mixed":
        filled = np.where(view.mask, view.green, smoothed_within(view.green, view.mask, view.size / 60))
        ground = cv2.medianBlur(cv2.convertScaleAbs(filled, alpha=255), view.size // 36 * 2 + 1) / np.float32(255)
        smooth = cv2.GaussianBlur(filled, (0, 0), view.size / 500)
        light = np.dstack([np.abs(smooth - cv2.GaussianBlur(ground, (0, 0), view.size / 200))] * 3)
    return replace(view, colour=np.maximum(1 - light, 0) * view.mask[..., None])


def smoothed_within(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur that takes nothing from outside the mask. A wide one is done on a small copy."""
    side = max(round(len(image) / max(sigma / 2, 1)), 1)
    weights = mask.astype(np.float32)
    total, weight = (
        cv2.GaussianBlur(
            cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA), (0, 0), sigma * side / len(image)
        )
        for each in (image * weights, weights)
    )
    return cv2.resize(total / (weight + 1e-6), image.shape[::-1], interpolation=cv2.INTER_LINEAR)


def flattened(view: View) -> np.ndarray:
    """The green channel's departures from its surroundings, in local standard deviations. Vessels are negative."""
    detail = (view.green - smoothed_within(view.green, view.mask, view.size / 60)) * view.mask
    spread = smoothed_within(np.abs(detail), view.mask, view.size / 20)
    return detail / (1.25 * spread + 0.2 * np.abs(detail).mean() + np.float32(1e-6))


def _dark_lines(image: np.ndarray, sigma: float) -> np.ndarray:
    """The curvature across a valley less that along it, so that a round spot gives nothing."""
    smooth = cv2.GaussianBlur(image, (0, 0), sigma)
    xx, yy = (cv2.Sobel(smooth, -1, *order, ksize=1) for order in ((2, 0), (0, 2)))
    xy = cv2.Sobel(smooth, -1, 1, 1, ksize=1) / 4
    return np.minimum(xx + yy, 2 * cv2.magnitude((xx - yy) / 2, xy)) * np.float32(sigma**2)


def valleys(view: View) -> np.ndarray:
    """How far each pixel lies below a closing of the green channel, in multiples of what is usual nearby.

    Unlike a difference from a blur, a closing sees nothing at the edge of a lesion.
    """
    green = cv2.GaussianBlur(view.green, (0, 0), max(view.size / 900, 0.6))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (view.size // 80 * 2 + 1,) * 2)
    depth = np.maximum(cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, disc), 0) * view.mask
    usual = np.square(smoothed_within(np.sqrt(depth), view.mask, view.size / 20))
    return depth / (usual + 0.2 * usual[view.mask].mean() + np.float32(1e-6))


@lru_cache(maxsize=8)
def vessel_map(view: View) -> np.ndarray:
    """From 0 to 1: how much each pixel looks like a vessel. Thick and thin ones come out much alike."""
    dark = -valleys(view)
    sigmas = max(view.size / 600, 1), max(view.size / 300, 1.6)
    lines = np.maximum(*(_dark_lines(dark, sigma) for sigma in sigmas))
    inner = cv2.erode(view.mask.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,))
    return np.tanh(np.maximum(lines, 0) * np.float32(0.8)) * inner


@lru_cache(maxsize=8)
def long_vessels(view: View) -> np.ndarray:
    """The strong lines that run across a tenth of the field of view.

    Those in noise are short, and so are capillaries, and the dark gaps between bright vessels.
    """
    _, lines, boxes, _ = cv2.connectedComponentsWithStats((vessel_map(view) > 0.6).astype(np.uint8))
    return np.append(False, np.hypot(*boxes[1:, 2:4].T) > view.size / 10)[lines]


def vessel_share(photograph: Photograph) -> float:
    """The part of the field of view that long vessels cover."""
    view = photograph.view(CHECK_SIZE)
    return float(long_vessels(view).sum() / max(view.mask.sum(), 1))


def by_vessels_found(photograph: Photograph) -> list[Photograph]:
    """The photograph read with dark and with bright vessels. The reading that finds more comes first."""
    return sorted((photograph.read_as("dark"), photograph.read_as("bright")), key=vessel_share, reverse=True)


@dataclass(frozen=True, eq=False)
class Matches:
    """Points that pair up by row, each shaped (n, 2)."""

    fixed: np.ndarray
    moving: np.ndarray

    def __len__(self) -> int:
        return len(self.fixed)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Matches":
        return Matches(self.fixed[chosen], self.moving[chosen])

    def misses(self, fixed_to_moving: PointMap) -> np.ndarray:
        return np.linalg.norm(fixed_to_moving(self.fixed) - self.moving, axis=1)
