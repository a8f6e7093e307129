"""Drawing bundles of sample points, in the same cells as `gaussian.sampling` does."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gaussiandir.gaussian.backends.gpu.device import Device, Pointer, interpolate, kernel
from gaussiandir.gaussian.backends.gpu.step import BUNDLE
from gaussiandir.gaussian.sampling import Samples
from gaussiandir.geometry.grid import Grid

_TRIES = tl.constexpr(40)


@kernel
def fill_bundles(
    image: Pointer,
    region: Pointer,
    spacings: Pointer,
    boxes: Pointer,
    bundles: Pointer,
    count: int,
    slices: int,
    rows: int,
    columns: int,
    region_rows: int,
    region_columns: int,
    seed: int,
    tile: tl.constexpr,
) -> None:
    """Scatter points over the region. A bundle's box is a voxel of the region, then its cell's two corners."""
    place = tl.program_id(0) * tile + tl.arange(0, tile)
    is_real = place // BUNDLE < count
    box = boxes + tl.where(is_real, place // BUNDLE, 0) * 9
    k, j, i = tl.load(box), tl.load(box + 1), tl.load(box + 2)
    low_k, low_j, low_i = tl.load(box + 3), tl.load(box + 4), tl.load(box + 5)
    high_k, high_j, high_i = tl.load(box + 6), tl.load(box + 7), tl.load(box + 8)
    waits, tries = is_real, 0
    while (tries < _TRIES) & (tl.max(waits.to(tl.int32), 0) > 0):
        a, b, c, _ = tl.rand4x(seed, place * _TRIES + tries)
        new_k = tl.minimum(low_k + a * (high_k - low_k), high_k)
        new_j = tl.minimum(low_j + b * (high_j - low_j), high_j)
        new_i = tl.minimum(low_i + c * (high_i - low_i), high_i)
        row = (new_k + 0.5).to(tl.int64) * region_rows + (new_j + 0.5).to(tl.int64)
        lands = tl.load(region + row * region_columns + (new_i + 0.5).to(tl.int64), waits, 0.0) != 0
        k, j, i = tl.where(lands, new_k, k), tl.where(lands, new_j, j), tl.where(lands, new_i, i)
        waits, tries = waits & ~lands, tries + 1
    k, j, i = k * tl.load(spacings), j * tl.load(spacings + 1), i * tl.load(spacings + 2)
    lanes = bundles + place // BUNDLE * (4 * BUNDLE) + place % BUNDLE
    tl.store(lanes, k, is_real)
    tl.store(lanes + BUNDLE, j, is_real)
    tl.store(lanes + 2 * BUNDLE, i, is_real)
    k, j, i = k / tl.load(spacings + 3), j / tl.load(spacings + 4), i / tl.load(spacings + 5)
    tl.store(lanes + 3 * BUNDLE, interpolate(image, slices, rows, columns, k, j, i)[0], is_real)


def draw_samples(
    image: Tensor,
    image_grid: Grid,
    region: Tensor,
    grid: Grid,
    window: float,
    count: int,
    random: np.random.Generator,
    device: Device,
) -> Samples:
    voxels = torch.nonzero(region)
    picks = ((np.arange(count) + random.random(count)) * (len(voxels) / count)).astype(np.int64)
    anchors = voxels[device.upload(np.minimum(picks, len(voxels) - 1), np.int64)]
    side = device.upload(np.maximum(window / grid.spacing, 1), np.float64)
    last = device.upload(np.array(grid.shape) - 1, np.float64)
    stagger = device.upload(random.integers(2, size=(count, 1)), np.int64)
    halves = 2 * (anchors / side + stagger / 2).long() - stagger + 1
    span = 2 * max(grid.shape) + 2
    keys, order = torch.sort((halves[:, 0] * span + halves[:, 1]) * span + halves[:, 2], stable=True)
    is_first = torch.diff(keys, prepend=keys[:1] - 1) > 0
    corners = (halves[order] - 1) * side / 2
    low, high = (torch.minimum(corner.clamp(min=0), last) for corner in (corners, corners + side))
    bundles = device.zeros(count, 4, BUNDLE.value)
    fill_bundles(
        triton.cdiv(count * BUNDLE.value, device.elements),
        image,
        region,
        device.upload(np.concatenate([grid.spacing, image_grid.spacing])),
        torch.cat([anchors[order].double(), low, high], dim=1).float().contiguous(),
        bundles,
        count,
        *image.shape,
        *region.shape[1:],
        int(random.integers(2**31)),
        tile=device.elements,
    )
    cells, middles = (is_first.cumsum(0) - 1).int(), ((low + high) / 2)[is_first].cpu().numpy()
    return Samples(bundles.cpu().numpy(), cells.cpu().numpy(), (middles * grid.spacing).astype(np.float32))
