"""What it costs tissue to change its volume, and bone to change its shape, for one bundle at a time."""

import numpy as np

from gaussiandir.compiled import lanes
from gaussiandir.compiled.kernels import inlined
from gaussiandir.compiled.lanes import total
from gaussiandir.compiled.vectors import Vector, cross, dot, minus, plus, times
from gaussiandir.gaussian.backends.interface import BONE_YIELD, RIDGE, VOLUME_YIELD

_PER_LANE = np.float32(1 / lanes.WIDTH)


@inlined
def centred(values: Vector) -> Vector:
    return minus(values, times((total(values[0]), total(values[1]), total(values[2])), _PER_LANE))


@inlined
def _totals(values: Vector, weight: lanes.Lanes) -> Vector:
    return total(values[0] * weight), total(values[1] * weight), total(values[2] * weight)


@inlined
def _mixed(a: Vector, b: Vector, c: Vector, amounts: Vector) -> Vector:
    return plus(plus(times(a, amounts[0]), amounts[1], b), amounts[2], c)


@inlined
def _slope_weights(point: Vector) -> Vector:
    """Each point's weight in the least-squares slope along each axis."""
    offset = centred(point)
    a, b, c = _totals(offset, offset[0]), _totals(offset, offset[1]), _totals(offset, offset[2])
    ridge = RIDGE * (a[0] + b[1] + c[2]) + 1e-12
    a, b, c = (
        (a[0] + ridge, a[1] + 0.0, a[2] + 0.0),
        (b[0] + 0.0, b[1] + ridge, b[2] + 0.0),
        (c[0] + 0.0, c[1] + 0.0, c[2] + ridge),
    )
    scale = 1 / dot(a, cross(b, c))
    return (
        dot(offset, times(cross(b, c), scale)),
        dot(offset, times(cross(c, a), scale)),
        dot(offset, times(cross(a, b), scale)),
    )


@inlined
def by_strain(point: Vector, deviation: Vector, volume_stiffness: float, bone_stiffness: float) -> Vector:
    """The penalties' gradient by each point's displacement, given as its deviation from the bundle's mean."""
    weights = _slope_weights(point)
    # The columns of the Jacobian matrix.
    a = plus((1.0, 0.0, 0.0), 1.0, _totals(deviation, weights[0]))
    b = plus((0.0, 1.0, 0.0), 1.0, _totals(deviation, weights[1]))
    c = plus((0.0, 0.0, 1.0), 1.0, _totals(deviation, weights[2]))
    swelling = dot(a, cross(b, c)) - 1
    pressure = volume_stiffness * swelling / np.sqrt(swelling * swelling + VOLUME_YIELD**2)
    # Green's strain, which a rotation leaves at zero.
    along_a = (dot(a, a) - 1) / 2, dot(a, b) / 2, dot(a, c) / 2
    along_b = along_a[1], (dot(b, b) - 1) / 2, dot(b, c) / 2
    along_c = along_a[2], along_b[2], (dot(c, c) - 1) / 2
    strain = dot(along_a, along_a) + dot(along_b, along_b) + dot(along_c, along_c)
    stress = bone_stiffness / np.sqrt(strain + BONE_YIELD**2)
    by_a = plus(times(cross(b, c), pressure), stress, _mixed(a, b, c, along_a))
    by_b = plus(times(cross(c, a), pressure), stress, _mixed(a, b, c, along_b))
    by_c = plus(times(cross(a, b), pressure), stress, _mixed(a, b, c, along_c))
    return _mixed(by_a, by_b, by_c, weights)
