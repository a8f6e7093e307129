"""The solid that a stack of contours stands for, as a signed distance that can be read anywhere.

Between two planes, parts that lie over each other blend from one outline into the other. An island or a hole with no
counterpart in the next plane keeps its outline for half a slice, so that it neither tapers away nor grows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import ndimage

from gaussiandir.geometry.grid import Grid
from gaussiandir.io.radiotherapy.contour_stack import ContourStack
from gaussiandir.io.radiotherapy.polygons import pixel_distances, signed_distances

# Distances are 16-bit, in these parts of a pixel, as a body outline takes tens of millions.
_UNITS_A_PIXEL = 128
_FAR = 2**15 - 1
_WANTED_NODES = 300_000
_MARGIN = 3
# A flat end moves up by this part of a slice, so that a plane exactly between two slices belongs to one of them.
_TIE = 0.002


def subdivisions(pixels: float) -> int:
    """How finely a box of so many pixels is sampled. Odd, so that no sample lies on a pixel's edge."""
    return next((count for count in (7, 5, 3) if pixels * count**2 <= _WANTED_NODES), 1)


@dataclass(frozen=True, eq=False)
class Solid:
    """`layers` hold distances, positive inside, at the rising `heights`, which span so many `slabs`.

    The first index of `frame` is the height.
    """

    frame: Grid
    heights: np.ndarray
    layers: np.ndarray
    slabs: int

    @classmethod
    def of(cls, stack: ContourStack) -> Self:
        vertices = np.concatenate([polygon for plane in stack.planes for polygon in plane])
        low, high = np.floor(vertices.min(0)), np.ceil(vertices.max(0))
        fine = subdivisions(np.prod(high - low + 2) * len(stack.planes))
        low -= _MARGIN / fine
        shape = np.rint((high - low) * fine).astype(int) + _MARGIN + 1
        frame = stack.frame.lattice((0, *low), (1, 1 / fine, 1 / fine), (1, *shape))
        spacing = frame.spacing[1:] / frame.spacing[1:].min() * _UNITS_A_PIXEL
        planes = [
            _stored(signed_distances([(polygon - low) * fine for polygon in plane], shape, spacing))
            for plane in stack.planes
        ]
        heights, layers = zip(*_layers(stack, planes, spacing), strict=True)
        return cls(frame, np.array(heights), np.stack(layers), max(round(np.ptp(heights) / stack.thickness), 1))

    @property
    def extent(self) -> np.ndarray:
        """Of the box around it, in millimetres."""
        return np.array([np.ptp(self.heights), *self.frame.extent[1:]])

    def distances(self, indices: np.ndarray) -> np.ndarray:
        """At indices of `frame`, shaped (..., 3), in no fixed unit. What is not a number is outside."""
        height, row, column = np.moveaxis(indices, -1, 0)
        layer = np.interp(height, self.heights, np.arange(len(self.heights)), left=-1, right=-1)
        places = np.nan_to_num(np.stack([layer, row, column]), copy=False, nan=-1)
        return ndimage.map_coordinates(self.layers, places, np.float32, order=1, cval=-_FAR)

    def box(self, step: float) -> Grid:
        """The centres of cells, at most `step` millimetres wide, that fill the box around it."""
        counts = np.ceil(self.extent / step)
        # Each slab gets a whole number of layers. Otherwise some would count for a layer more than their neighbours.
        counts[0] = np.ceil(counts[0] / self.slabs) * self.slabs
        steps = self.extent / counts / self.frame.spacing
        return self.frame.lattice(steps / 2 + (self.heights[0], 0, 0), steps, counts)

    def samples(self, step: float) -> Iterator[np.ndarray]:
        """The points of `box` that are inside, a layer at a time."""
        box = self.box(step)
        first = box.lattice((0, 0, 0), 1, (1, *box.shape[1:])).points().reshape(-1, 3)
        for layer in range(box.shape[0]):
            points = first + layer * box.axes[:, 0]
            yield points[self.distances(self.frame.world_to_index(points)) > 0]

    def step_for(self, count: int) -> float:
        """The step at which `box` has about so many points."""
        return float(np.cbrt(self.extent.prod() / count))


def _stored(distances: np.ndarray) -> np.ndarray:
    return np.copysign(np.rint(np.abs(distances)).clip(1, _FAR), distances).astype(np.int16)


def _layers(stack: ContourStack, planes: list[np.ndarray], spacing: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    half, tie, sliver = stack.thickness * np.array([0.5, _TIE, _TIE / 100])
    yield stack.heights[0] - half + tie, planes[0]
    for index, (below, above) in enumerate(pairwise(planes)):
        bottom, top = stack.heights[index : index + 2]
        yield bottom, below
        if stack.adjacent[index] or stack.bridged[index]:
            lower, upper = _shared_parts(below, above, spacing), _shared_parts(above, below, spacing)
        else:
            lower = upper = np.full_like(below, -_FAR)
        middle, midway = (bottom + top) / 2, _midway(lower, upper)
        if lower is below and upper is above:
            yield middle, midway
        elif stack.adjacent[index]:
            yield middle + tie - sliver, _with_own_parts(midway, below, lower)
            yield middle + tie, _with_own_parts(midway, above, upper)
        else:
            part = half / (middle - bottom)
            near, far = (_stored(plane * (1 - part) + midway * part) for plane in (lower, upper))
            yield bottom + half + tie - sliver, _with_own_parts(near, below, lower)
            yield from [(bottom + half + tie, near), (middle, midway), (top - half + tie - sliver, far)]
            yield top - half + tie, _with_own_parts(far, above, upper)
    yield stack.heights[-1], planes[-1]
    yield stack.heights[-1] + half + tie, planes[-1]


def _midway(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The mean distance, pushed out where the outlines differ until it has their mean area. A plain mean shrinks."""
    total, difference = lower.astype(np.float32) + upper, np.abs(lower.astype(np.float32) - upper)
    in_one = (lower > 0) != (upper > 0)
    push = -np.median(total[in_one] / difference[in_one]) if in_one.any() else 0
    return _stored((total + push * difference) / 2)


def _shared_parts(own: np.ndarray, other: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """`own` without the islands and holes that have no counterpart in `other`; the same array if there are none."""
    inside = own > 0
    shared = _touching(inside, other > 0)
    shared = ~_touching(~shared, other < 0)
    if np.array_equal(shared, inside):
        return own
    rough = _stored(pixel_distances(shared, spacing))
    on_rim = (np.abs(rough) <= spacing.min() / 2) & (shared == inside)
    return np.where(on_rim, own, rough)


def _touching(region: np.ndarray, other: np.ndarray) -> np.ndarray:
    parts, count = ndimage.label(region)
    touches = np.zeros(count + 1, bool)
    touches[parts[region & other]] = True
    return touches[parts]


def _with_own_parts(blend: np.ndarray, own: np.ndarray, shared: np.ndarray) -> np.ndarray:
    around = ndimage.binary_dilation((own > 0) != (shared > 0), iterations=2)
    return np.where(around, np.where(own > shared, np.maximum(own, blend), np.minimum(own, blend)), blend)
