"""What it costs tissue to change its volume, and bone to change its shape."""

import triton.language as tl

from gaussiandir.gaussian import sampling
from gaussiandir.gaussian.backends import interface
from gaussiandir.gaussian.backends.gpu.device import Tile, Vector, inlined

_BUNDLE, _RIDGE = tl.constexpr(sampling.BUNDLE), tl.constexpr(interface.RIDGE)
_VOLUME_YIELD, _BONE_YIELD = tl.constexpr(interface.VOLUME_YIELD), tl.constexpr(interface.BONE_YIELD)


@inlined
def total(values: Tile) -> Tile:
    """Over each bundle's points."""
    return tl.sum(values, 1)[:, None]


@inlined
def centred(k: Tile, j: Tile, i: Tile) -> Vector:
    return k - total(k) / _BUNDLE, j - total(j) / _BUNDLE, i - total(i) / _BUNDLE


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
