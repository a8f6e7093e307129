"""Tissue and networks that the dense network's tests share."""

import numpy as np
import torch
from scipy import ndimage
from support import oblique_grid

from gaussiandir.dense.network.architectures import ARCHITECTURES
from gaussiandir.dense.network.model_file import encoded
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of

# Two test processes share two cores, where torch's idle threads only spin against the other process.
torch.set_num_threads(1)


def mottled(shape, seed=0):
    """Detail at two scales, in 0..1."""
    random = np.random.default_rng(seed)
    values = sum(sigma**1.5 * ndimage.gaussian_filter(random.normal(size=shape), sigma) for sigma in (1.2, 3))
    return np.clip(0.5 + values / (6 * values.std()), 0, 1).astype(np.float32)


class BentPair:
    """Mottled 16-bit tissue on one oblique grid, which shifts and bends by up to `bend` voxels along each axis."""

    def __init__(self, shape=(40, 50, 71), bend=1.5, shift=(0, 0, 0), grid=None):
        self.grid, self.bend, self.shift = grid or oblique_grid(shape, (0.04, 0.03, 0.025)), bend, np.array(shift)
        tissue, indices = mottled(np.array(shape) + 24), np.moveaxis(np.indices(shape), 0, -1)
        self.arrays = [
            (3000 * ndimage.map_coordinates(tissue, np.moveaxis(places + 12, -1, 0), order=1)).astype(np.uint16)
            for places in (self.moved(indices), indices)
        ]
        self.fixed, self.moving = (image_of(Volume(array, self.grid)) for array in self.arrays)
        self.indices = np.random.default_rng(1).uniform(0.2, 0.8, (300, 3)) * shape
        self.points = self.grid.index_to_world(self.indices)

    def moved(self, indices):
        return indices + self.shift + self.bend * np.sin(indices[..., [1, 2, 0]] / 14 + [0.3, 1.1, 2.0])

    def share_left(self, carried_points):
        truth = self.moved(self.indices)
        errors = np.linalg.norm(self.grid.world_to_index(carried_points) - truth, axis=1)
        return errors.mean() / np.linalg.norm(truth - self.indices, axis=1).mean()


def random_network(architecture="dense", strength=0.1):
    """With no layer at zero, so that every path counts."""
    torch.manual_seed(0)
    network = ARCHITECTURES[architecture]()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += strength * torch.randn_like(parameter)
    return network.eval()


def saved(network, path):
    path.write_bytes(encoded(network, {}))
    return path
