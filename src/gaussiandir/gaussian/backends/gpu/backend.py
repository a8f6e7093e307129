"""The tuned GPU backend, for isotropic Gaussians that translate."""

from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor

from gaussiandir.gaussian.backends.gpu import field, images, sampling
from gaussiandir.gaussian.backends.gpu.descent import Descent
from gaussiandir.gaussian.backends.gpu.device import Device
from gaussiandir.gaussian.backends.interface import AdamState, HostWork, Objective, Steps, gradient_by_descent
from gaussiandir.gaussian.model import Gaussians
from gaussiandir.gaussian.sampling import Samples
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform


class TritonBackend(HostWork):
    """Volumes, objectives and neighbour lists are uploaded once, so their arrays must not change after that."""

    name = "triton"

    def __init__(self, device: Device) -> None:
        self.device, self._device = device.name, device
        self._uploaded: WeakKeyDictionary[Volume, Tensor] = WeakKeyDictionary()
        self._descent: Descent | None = None

    def _voxels(self, volume: Volume) -> Tensor:
        if volume not in self._uploaded:
            self._uploaded[volume] = self._device.upload(volume.array)
        return self._uploaded[volume]

    def coarsened(self, volume: Volume, blur: float) -> Volume:
        source = self._voxels(volume)
        voxels, grid = images.coarsened(source, volume.grid, blur, self._device)
        array = np.ascontiguousarray(volume.array, np.float32) if voxels is source else voxels.cpu().numpy()
        result = Volume(array, grid)
        self._uploaded[result] = voxels
        return result

    def draw_samples(
        self, image: Volume, region: Volume, window: float, count: int, random: np.random.Generator
    ) -> Samples:
        return sampling.draw_samples(
            self._voxels(image), image.grid, self._voxels(region), region.grid, window, count, random, self._device
        )

    def nearest(self, centres: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
        return field.nearest(centres, queries, count, self._device)

    def warped(self, volume: Volume, onto: Grid, transform: Transform, fill: float) -> Volume:
        if transform.backward or volume.array.ndim == 4:  # a registration's own warp is neither
            return super().warped(volume, onto, transform, fill)
        values = images.warped(self._voxels(volume), volume.grid, onto, transform, fill, self._device)
        values = values if volume.array.dtype.kind == "f" else values.round_()
        return Volume(values.cpu().numpy().astype(volume.array.dtype, copy=False), onto)

    def gradient(
        self, objective: Objective, gaussians: Gaussians, neighbours: np.ndarray, batch: np.ndarray
    ) -> np.ndarray:
        return gradient_by_descent(self, objective, gaussians, neighbours, batch)

    def descend(self, objective: Objective, state: AdamState, steps: Steps) -> AdamState:
        if self._descent is None or self._descent.objective is not objective:
            self._descent = None  # frees the last level's memory first
            self._descent = Descent(objective, self._device)
        return self._descent.run(state, steps)

    def blend(self, gaussians: Gaussians, count: int, anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return field.blend(gaussians, count, anchors, offsets, self._device)
