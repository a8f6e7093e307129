"""Image pairs and fields whose true motion is a formula."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support import oblique_grid

from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform, apply
from gaussiandir.geometry.unfold import covering_lattice, unfolded
from gaussiandir.io.images.itk import image_of

QUICK = {"steps": 150, "coarse_steps": 60, "batch_size": 4096}


def rigid(degrees=(0, 0, 0), shift=(0, 0, 0), about=(31.0, -54.0, 120.0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    matrix[:3, 3] = about - matrix[:3, :3] @ about + shift
    return matrix


def texture(points, seed=0):
    """A mottled ellipsoid about the origin, with radii of 30 to 36."""
    random = np.random.default_rng(seed)
    waves = random.normal(size=(40, 3)) * random.uniform(0.04, 0.3, (40, 1))
    mottling = np.sin(points @ waves.T + random.uniform(0, 7, 40)).sum(axis=-1)
    inside = np.clip((1 - np.linalg.norm(points / (36, 33, 30), axis=-1)) * 12, 0, 1)
    return (inside * (600 + 45 * mottling)).astype(np.float32)


@dataclass
class KnownPair:
    """A textured object that bends by up to `bend` along each axis, then moves by `affine`."""

    fixed_grid: Grid = None
    moving_grid: Grid = None
    affine: np.ndarray = None
    bend: float = 2.5
    scale: float = 1.0

    def __post_init__(self):
        self.affine = np.eye(4) if self.affine is None else self.affine
        self.fixed_grid = self.fixed_grid or oblique_grid((36, 54, 62), (2.2, 1.5, 1.4))
        centre = apply(self.affine, self.fixed_grid.centre)
        self.moving_grid = self.moving_grid or oblique_grid((45, 58, 52), (1.9, 1.5, 1.7), (-8, 12, 3), centre)
        self.fixed = image_of(Volume(self._shown_at(self.fixed_to_moving(self.fixed_grid.points())), self.fixed_grid))
        self.moving = image_of(Volume(self._shown_at(self.moving_grid.points()), self.moving_grid))
        grid = self.fixed_grid
        offsets = np.random.default_rng(1).uniform(-15, 15, (200, 3)) * self.scale * grid.free_axes
        self.points = grid.centre + offsets @ (grid.axes / grid.spacing).T

    def fixed_to_moving(self, points):
        grid = self.fixed_grid
        directions = grid.axes / grid.spacing
        along = (points - grid.centre) @ directions / self.scale
        bending = self.bend * np.sin(along[..., [1, 2, 0]] / 13 + [0.3, 1.1, 2.0]) * grid.free_axes
        return apply(self.affine, points + self.scale * bending @ directions.T)

    def _shown_at(self, moving_points):
        return texture((apply(np.linalg.inv(self.affine), moving_points) - self.fixed_grid.centre) / self.scale)

    def error(self, result):
        """The mean error inside the object, through ITK's own evaluation of the transform."""
        size, transform = self.fixed_grid.dimension, result.transform
        moved = np.array([transform.TransformPoint(point[:size].tolist()) for point in self.points])
        return np.linalg.norm(moved - self.fixed_to_moving(self.points)[:, :size], axis=1).mean() / self.scale


def random_field(grid, strength, seed=0):
    """Smooth vectors in node units, with a standard deviation of `strength`."""
    vectors = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(*grid.shape, 3)), (2, 2, 2, 0))
    return Volume((vectors * (strength / vectors.std()) * grid.free_axes).astype(np.float32), grid)


def random_transform(grid, strength=0.5, seed=0):
    affine = rigid((4, -6, 9), (2, -3, 1), grid.centre) @ np.diag([1.02, 0.99, 1.01, 1])
    return Transform(affine, unfolded(random_field(covering_lattice(grid, 3.0), strength, seed), 0.1))
