"""A textured object that breathes by a formula."""

from dataclasses import dataclass, field

import numpy as np
from support import oblique_grid
from synthetic import texture

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.itk import image_of

BRIEF = {"steps": 150, "coarse_steps": 60, "batch_size": 2048, "spacing": 14}


def plane_grid():
    axes = np.array([[0, -0.42, 1.152], [0, 1.44, 0.336], [1, 0, 0]])
    return Grid((1, 60, 84), axes, np.array([-20.0, 7, 0]), dimension=2)


@dataclass
class Breathing:
    """At depth d, what lay h along the rows at rest lies at h + d (4 + 0.12 h + 0.002 h²)."""

    grid: Grid = field(default_factory=lambda: oblique_grid((26, 34, 44), (2.8, 2.4, 2.2)))
    depths: tuple = (0.5, 0.8, 1.0, 0.6, 0.2, 0.0)

    def __post_init__(self):
        self.along = self.grid.axes[:, 2] / self.grid.spacing[2]
        rest = [self.at_rest(self.grid.points(), phase) - self.grid.centre for phase in range(len(self.depths))]
        self.volumes = [Volume(np.rint(texture(points)).astype(np.int16), self.grid) for points in rest]
        self.images = [image_of(volume) for volume in self.volumes]
        offsets = np.random.default_rng(1).uniform(-15, 15, (50, 3)) * self.grid.free_axes
        self.points = self.grid.centre + offsets @ (self.grid.axes / self.grid.spacing).T

    def height(self, points):
        return (points - self.grid.centre) @ self.along

    def _motion(self, rest, phase):
        height = self.height(rest)[..., None]
        return self.depths[phase] * (4 + 0.12 * height + 0.002 * height**2) * self.along

    def at_rest(self, points, phase):
        rest = points
        for _ in range(8):
            rest = points - self._motion(rest, phase)
        return rest

    def carried(self, points, start, end):
        rest = self.at_rest(points, start)
        return rest + self._motion(rest, end)

    def ball(self, phase, shift, radius):
        """The tissue that fills a ball at rest."""
        rest = self.at_rest(self.grid.points(), phase)
        return np.linalg.norm(rest - self.grid.centre - shift * self.along, axis=-1) < radius

    def error(self, transform, start, end):
        size = self.grid.dimension
        moved = np.array([transform.TransformPoint(point[:size].tolist()) for point in self.points])
        return np.linalg.norm(moved - self.carried(self.points, start, end)[:, :size], axis=1).mean()
