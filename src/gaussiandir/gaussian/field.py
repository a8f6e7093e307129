"""The displacement that a set of Gaussians gives, at points and on lattices, and what each level added to it."""

from dataclasses import dataclass

import numpy as np

from gaussiandir.gaussian.backends.interface import Backend
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.neighbours import bucketed, nearest
from gaussiandir.gaussian.sampling import BUNDLE
from gaussiandir.geometry.filters import doubled


@dataclass(frozen=True)
class Detail:
    """One level's Gaussians as the coarser level alone would have moved them, and as they ended."""

    inherited: Gaussians
    fitted: Gaussians

    def at(self, centres: np.ndarray, spacing: float) -> np.ndarray:
        """The translation that the level added near each centre, and zero where it had no Gaussians."""
        before, distances = nearest(bucketed(self.inherited.centres), centres, 1)
        after = nearest(bucketed(self.fitted.centres), centres, 1)[0]
        added = self.fitted.translations[after[:, 0]] - self.inherited.translations[before[:, 0]]
        return added * (distances < spacing)


@dataclass(frozen=True)
class GaussianField:
    gaussians: Gaussians
    neighbours: int
    backend: Backend
    # The Gaussians lie in a frame whose axes are longer than the engine's by these factors.
    stretch: tuple[float, ...] = (1, 1, 1)
    details: tuple[Detail, ...] = ()  # from the coarsest level to the finest

    def at(self, points: np.ndarray) -> np.ndarray:
        return self._blend(points, np.zeros((BUNDLE, 3)))[..., 0]

    def on_lattice(self, first: np.ndarray, step: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Displacements shaped (*wanted.shape, 3). Nodes that are not wanted may be left at zero."""
        # Where nodes are much closer than the Gaussians are wide, every second one says it all.
        skips = 2 * step * self.stretch < 0.8 * np.quantile(self.gaussians.widths, 0.25)
        if not skips.any():
            return self._at_every_node(first, step, wanted)
        halved = np.where(skips, np.array(wanted.shape) // 2 + 1, wanted.shape)
        motion = self._at_every_node(first, step * (1 + skips), np.ones(halved, bool))
        for axis in np.flatnonzero(skips)[::-1]:
            motion = doubled(motion, axis)
        return motion[tuple(map(slice, wanted.shape))]

    def _blend(self, anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        stretch = np.array(self.stretch, np.float32)
        return (
            self.backend.blend(self.gaussians, self.neighbours, anchors * stretch, offsets * stretch) / stretch[:, None]
        )

    def _at_every_node(self, first: np.ndarray, step: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        shape, block = np.array(wanted.shape), np.ones(3, int)
        while block.prod() < BUNDLE:  # the most compact block of sixteen nodes
            block[np.argmin(np.where(shape > 1, block * step, np.inf))] *= 2
        blocks = -(-shape // block)
        interleaved = np.column_stack([blocks, block]).ravel()
        padded = np.pad(wanted, [(0, extra) for extra in blocks * block - shape])
        used = np.asarray(padded.reshape(interleaved).any(axis=(1, 3, 5)))
        middle = (block - 1) / 2
        offsets = (np.argwhere(np.ones(block)) - middle) * step
        motion = np.zeros((*blocks, 3, *block), np.float32)
        anchors = first + (np.argwhere(used) * block + middle) * step
        motion[used] = self._blend(anchors, offsets).reshape(-1, 3, *block)
        return motion.transpose(0, 4, 1, 5, 2, 6, 3).reshape(*padded.shape, 3)[tuple(map(slice, shape))]
