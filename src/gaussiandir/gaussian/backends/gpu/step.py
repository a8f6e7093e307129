"""The kernels of one optimisation step. docs/method.md derives the gradient."""

import math

import triton.language as tl

from gaussiandir.gaussian import model, sampling
from gaussiandir.gaussian.backends import interface
from gaussiandir.gaussian.backends.gpu.device import Pointer, Tile, Vector, apply_matrix, inlined, interpolate, kernel

_VOLUME_YIELD, _BONE_YIELD = tl.constexpr(interface.VOLUME_YIELD), tl.constexpr(interface.BONE_YIELD)
BUNDLE, COLUMNS, MOMENTS = tl.constexpr(sampling.BUNDLE), tl.constexpr(model.COLUMNS), tl.constexpr(6)
_EXPONENT_SCALE, _LEAST_POWER = tl.constexpr(-0.5 / math.log(2)), tl.constexpr(float(interface.LEAST_POWER))
_CERTAINTY, _RIDGE = tl.constexpr(interface.CERTAINTY), tl.constexpr(interface.RIDGE)
_MOMENTUM_DECAY, _VARIANCE_DECAY = tl.constexpr(interface.MOMENTUM_DECAY), tl.constexpr(interface.VARIANCE_DECAY)


@inlined
def total(values: Tile) -> Tile:
    """Over each bundle's points."""
    return tl.sum(values, 1)[:, None]


@inlined
def centred(k: Tile, j: Tile, i: Tile) -> Vector:
    return k - total(k) / BUNDLE, j - total(j) / BUNDLE, i - total(i) / BUNDLE


@inlined
def _dot(a: Vector, b: Vector) -> Tile:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _mixed(a: Vector, b: Vector, c: Vector, amounts: Vector) -> Vector:
    return _dot((a[0], b[0], c[0]), amounts), _dot((a[1], b[1], c[1]), amounts), _dot((a[2], b[2], c[2]), amounts)


@inlined
def _slope_weights(point: Vector) -> Vector:
    """Each point's weight in the least-squares slope along each axis."""
    # Across a thin bundle the weights are large, and would magnify what rounding has left of the mean.
    k, j, i = centred(point[0], point[1], point[2])
    k, j, i = centred(k, j, i)
    offset = k, j, i
    kk, jj, ii, kj, ki, ji = total(k * k), total(j * j), total(i * i), total(k * j), total(k * i), total(j * i)
    ridge = _RIDGE * (kk + jj + ii) + 1e-12
    a, b, c = (kk + ridge, kj, ki), (kj, jj + ridge, ji), (ki, ji, ii + ridge)
    scale = 1.0 / _dot(a, _cross(b, c))
    return _dot(offset, _cross(b, c)) * scale, _dot(offset, _cross(c, a)) * scale, _dot(offset, _cross(a, b)) * scale


@inlined
def by_strain(point: Vector, deviation: Vector, volume_stiffness: Tile, bone_stiffness: Tile) -> Vector:
    """The penalties' gradient by each point's displacement, given as its deviation from the bundle's mean."""
    weights, (k, j, i) = _slope_weights(point), deviation
    # The columns of the Jacobian matrix.
    a = 1.0 + total(k * weights[0]), total(j * weights[0]), total(i * weights[0])
    b = total(k * weights[1]), 1.0 + total(j * weights[1]), total(i * weights[1])
    c = total(k * weights[2]), total(j * weights[2]), 1.0 + total(i * weights[2])
    swelling = _dot(a, _cross(b, c)) - 1.0
    pressure = volume_stiffness * swelling / tl.sqrt(swelling * swelling + _VOLUME_YIELD * _VOLUME_YIELD)
    # Green's strain, which a rotation leaves at zero.
    along_a = (_dot(a, a) - 1.0) / 2, _dot(a, b) / 2, _dot(a, c) / 2
    along_b = along_a[1], (_dot(b, b) - 1.0) / 2, _dot(b, c) / 2
    along_c = along_a[2], along_b[2], (_dot(c, c) - 1.0) / 2
    strain = _dot(along_a, along_a) + _dot(along_b, along_b) + _dot(along_c, along_c)
    stress = bone_stiffness / tl.sqrt(strain + _BONE_YIELD * _BONE_YIELD)
    swollen = _mixed(_cross(b, c), _cross(c, a), _cross(a, b), weights)
    bent = _mixed(a, b, c, _mixed(along_a, along_b, along_c, weights))
    return (
        pressure * swollen[0] + stress * bent[0],
        pressure * swollen[1] + stress * bent[1],
        pressure * swollen[2] + stress * bent[2],
    )


@inlined
def density(squared_distance: Tile, inverse_width: Tile) -> Tile:
    power = tl.maximum(squared_distance * (inverse_width * inverse_width * _EXPONENT_SCALE), _LEAST_POWER)
    return tl.exp2(power) * (inverse_width * inverse_width * inverse_width)


@inlined
def _by_local_correlation(fixed: Tile, moving: Tile, counts: Tile, floor: Tile, any_sign: Tile) -> Tile:
    count = total(counts)
    share = 1.0 / tl.maximum(count, 1e-6)
    fixed, moving = fixed - total(counts * fixed) * share, moving - total(counts * moving) * share
    fixed_square, moving_square = total(counts * fixed * fixed) + floor, total(counts * moving * moving) + floor
    product = total(counts * fixed * moving)
    slope = tl.where(any_sign != 0, product, product + floor) / moving_square
    informative = slope / (fixed_square - product * product / moving_square * _CERTAINTY)
    scale = tl.where(any_sign != 0, informative, 1.0 / tl.sqrt(fixed_square * moving_square))
    return (moving * slope - fixed) * counts * (count / BUNDLE * scale)


@inlined
def _by_roughness(deviation: Vector, smoothness: Tile, slip: Tile) -> Vector:
    k, j, i = deviation
    scale = 1.0 / BUNDLE / tl.sqrt(total(k * k + j * j + i * i) / BUNDLE + slip * slip) * smoothness
    return k * scale, j * scale, i * scale


@inlined
def _store_moments(moments: Pointer, is_real: Tile, fixed: Tile, moving: Tile, counts: Tile) -> None:
    tl.store(moments, tl.sum(counts, 1), is_real)
    tl.store(moments + 1, tl.sum(counts * fixed, 1), is_real)
    tl.store(moments + 2, tl.sum(counts * moving, 1), is_real)
    tl.store(moments + 3, tl.sum(counts * fixed * fixed, 1), is_real)
    tl.store(moments + 4, tl.sum(counts * moving * moving, 1), is_real)
    tl.store(moments + 5, tl.sum(counts * fixed * moving, 1), is_real)


@inlined
def _with_column(rows: Tile, column: tl.constexpr, by_point: Tile) -> Tile:
    return tl.where(tl.arange(0, COLUMNS)[None, None, :] == column, tl.sum(by_point, 2)[:, :, None], rows)


@kernel
def visit_bundles(
    bundles: Pointer,
    cells: Pointer,
    neighbours: Pointer,
    batches: Pointer,
    clock: Pointer,
    gaussians: Pointer,
    image: Pointer,
    mask: Pointer,
    bone_stiffness: Pointer,
    matrix: Pointer,
    terms: Pointer,
    moments: Pointer,
    gradient: Pointer,
    batch_size: int,
    count: int,
    channels: int,
    slices: int,
    rows: int,
    columns: int,
    is_masked: int,
    is_local: int,
    any_sign: int,
    is_stiff: int,
    floor: float,
    smoothness: float,
    slip: float,
    volume_stiffness: float,
    unit: float,
    measure_only: tl.constexpr,
    slots: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Add the batch's gradient to `gradient`, in `unit`s; or, for global correlation's first pass, store moments."""
    # One kernel must not both read and write a counter, so the step passes from here to Adam and back.
    step = tl.load(clock)
    tl.store(clock + 1, step, tl.program_id(0) == 0)
    place = tl.program_id(0) * tile + tl.arange(0, tile)
    is_real = place < batch_size
    bundle = tl.load(batches + step * batch_size + place, is_real, 0).to(tl.int64)
    lanes = bundles + bundle[:, None] * (4 * BUNDLE) + tl.arange(0, BUNDLE)[None, :]
    k, j, i = tl.load(lanes), tl.load(lanes + BUNDLE), tl.load(lanes + 2 * BUNDLE)
    fixed = tl.load(lanes + 3 * BUNDLE)

    slot = tl.arange(0, slots)[None, :]
    cell = tl.load(cells + bundle)[:, None]
    near = tl.load(neighbours + cell * count + slot, slot < count, 0)[:, :, None]
    is_used = (slot < count)[:, :, None]
    row = gaussians + near * COLUMNS
    offset_k, offset_j = k[:, None, :] - tl.load(row), j[:, None, :] - tl.load(row + 1)
    offset_i, inverse = i[:, None, :] - tl.load(row + 2), 1.0 / tl.load(row + 3)
    shift_k, shift_j, shift_i = tl.load(row + 4), tl.load(row + 5), tl.load(row + 6)
    square = offset_k * offset_k + offset_j * offset_j + offset_i * offset_i
    weight = tl.where(is_used, density(square, inverse), 0.0)
    weight = weight * (1.0 / tl.sum(weight, 1))[:, None, :]
    motion_k, motion_j = tl.sum(weight * shift_k, 1), tl.sum(weight * shift_j, 1)
    motion_i = tl.sum(weight * shift_i, 1)

    at_k, at_j, at_i = apply_matrix(matrix, k + motion_k, j + motion_j, i + motion_i)
    channel = image + (bundle % channels * slices * rows * columns)[:, None]
    moving, slope_k, slope_j, slope_i = interpolate(channel, slices, rows, columns, at_k, at_j, at_i)
    inside = (at_k >= -0.5) & (at_k <= slices - 0.5) & (at_j >= -0.5) & (at_j <= rows - 0.5)
    counts = (inside & (at_i >= -0.5) & (at_i <= columns - 0.5)).to(tl.float32)
    if is_masked != 0:
        counts *= interpolate(mask, slices, rows, columns, at_k, at_j, at_i)[0]

    if measure_only:
        _store_moments(moments + place * MOMENTS, is_real, fixed, moving, counts)
    else:
        if is_local != 0:
            by_value = _by_local_correlation(fixed, moving, counts, floor, any_sign)
        else:
            by_value = (tl.load(terms) * fixed + tl.load(terms + 1) * moving + tl.load(terms + 2)) * counts
        by_k, by_j, by_i = by_value * slope_k, by_value * slope_j, by_value * slope_i
        deviation = centred(motion_k, motion_j, motion_i)
        pull_k, pull_j, pull_i = _by_roughness(deviation, smoothness, slip)
        if is_stiff != 0:
            strained = by_strain((k, j, i), deviation, volume_stiffness, tl.load(bone_stiffness + cell))
            pull_k, pull_j, pull_i = pull_k + strained[0], pull_j + strained[1], pull_i + strained[2]
        pull_k += by_k * tl.load(matrix) + by_j * tl.load(matrix + 4) + by_i * tl.load(matrix + 8)
        pull_j += by_k * tl.load(matrix + 1) + by_j * tl.load(matrix + 5) + by_i * tl.load(matrix + 9)
        pull_i += by_k * tl.load(matrix + 2) + by_j * tl.load(matrix + 6) + by_i * tl.load(matrix + 10)

        by_shift_k, by_shift_j = weight * pull_k[:, None, :], weight * pull_j[:, None, :]
        by_shift_i = weight * pull_i[:, None, :]
        by_log_weight = (
            by_shift_k * (shift_k - motion_k[:, None, :])
            + by_shift_j * (shift_j - motion_j[:, None, :])
            + by_shift_i * (shift_i - motion_i[:, None, :])
        )
        by_offset = by_log_weight * (inverse * inverse)
        by_row = tl.zeros((tile, slots, COLUMNS), tl.float32)
        by_row = _with_column(by_row, 0, by_offset * offset_k)
        by_row = _with_column(by_row, 1, by_offset * offset_j)
        by_row = _with_column(by_row, 2, by_offset * offset_i)
        by_row = _with_column(by_row, 3, (by_offset * square - 3.0 * by_log_weight) * inverse)
        by_row = _with_column(by_row, 4, by_shift_k)
        by_row = _with_column(by_row, 5, by_shift_j)
        by_row = _with_column(by_row, 6, by_shift_i)
        column = tl.arange(0, COLUMNS)[None, None, :]
        wanted = is_real[:, None, None] & is_used & (column < 7)
        tl.atomic_add(gradient + near * COLUMNS + column, (by_row / unit).to(tl.int64), wanted, sem="relaxed")


@kernel
def correlate(moments: Pointer, terms: Pointer, batch_size: int, floor: float, tile: tl.constexpr) -> None:
    """Global correlation's gradient by a moving value m, at a fixed value f, is a f + b m + c. Store a, b and c."""
    which = tl.arange(0, 8)
    sums, first = tl.zeros((tile, 8), tl.float64), 0
    while first < batch_size:
        place = first + tl.arange(0, tile)[:, None]
        first += tile
        wanted = (place < batch_size) & (which[None, :] < MOMENTS)
        sums += tl.load(moments + place * MOMENTS + which[None, :], wanted, 0.0).to(tl.float64)
    totals = tl.sum(sums, 0)
    count = tl.maximum(tl.sum(tl.where(which == 0, totals, 0.0)), 1e-6)
    f, m = tl.sum(tl.where(which == 1, totals, 0.0)), tl.sum(tl.where(which == 2, totals, 0.0))
    ff = tl.sum(tl.where(which == 3, totals, 0.0)) - f * f / count + floor
    mm = tl.sum(tl.where(which == 4, totals, 0.0)) - m * m / count + floor
    fm = tl.sum(tl.where(which == 5, totals, 0.0)) - f * m / count
    scale = batch_size / tl.sqrt(ff * mm)
    tl.store(terms, (-scale).to(tl.float32))
    tl.store(terms + 1, (scale * fm / mm).to(tl.float32))
    tl.store(terms + 2, (scale * (f - m * fm / mm) / count).to(tl.float32))


@kernel
def adam(
    state: Pointer, gradient: Pointer, schedule: Pointer, clock: Pointer, size: int, unit: float, tile: tl.constexpr
) -> None:
    """Take a step and clear the gradient. `state` stacks an `AdamState`; `schedule` is epsilon, then rate factors."""
    step = tl.load(clock + 1)
    tl.store(clock, step + 1, tl.program_id(0) == 0)
    place = tl.program_id(0) * tile + tl.arange(0, tile)
    own = state + place
    slope = tl.load(gradient + place).to(tl.float32) * unit
    momentum = tl.load(own + 4 * size) * _MOMENTUM_DECAY + slope * (1 - _MOMENTUM_DECAY)
    variance = tl.load(own + 5 * size) * _VARIANCE_DECAY + slope * slope * (1 - _VARIANCE_DECAY)
    squares = tl.load(own + 6 * size) + slope * slope
    change = tl.load(schedule + 1 + step) * tl.load(own + size) * momentum / (tl.sqrt(variance) + tl.load(schedule))
    rows = tl.minimum(tl.maximum(tl.load(own) - change, tl.load(own + 2 * size)), tl.load(own + 3 * size))
    # The thread that clears an element need not be the one that read it.
    tl.debug_barrier()
    tl.store(gradient + place, tl.zeros((tile,), tl.int64))
    tl.store(own, rows)
    tl.store(own + 4 * size, momentum)
    tl.store(own + 5 * size, variance)
    tl.store(own + 6 * size, squares)
