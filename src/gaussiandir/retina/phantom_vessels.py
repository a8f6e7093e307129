"""Growing a generated eye's vessels on a flat chart, whose unit is about a photograph's diameter."""

import math

import numpy as np

_STEP = 0.012
_FINEST = 0.0017
_REACH = 1.45
_CELL = 0.022
# Each trunk's heading from the direction of the fovea, its width, and how strongly it arches back around the fovea.
_TRUNKS = ((1.45, 0.0115, 1.0), (2.0, 0.0085, 0.0), (2.7, 0.0065, 0.0))


def grown_vessels(random: np.random.Generator, disc: complex, fovea: complex, calibre: float) -> np.ndarray:
    """Rows of x, y, next x, next y and width, for one tree. Its branches stop rather than meet each other."""
    ahead = (fovea - disc) / abs(fovea - disc)
    tips = [
        (disc + 0.012j * side * ahead, ahead * np.exp(1j * side * (angle + random.normal(0, 0.17))), width, arch * side)
        for angle, width, arch in _TRUNKS
        for side in (1, -1)
    ]
    segments: list[tuple[float, ...]] = []
    owners: dict[tuple[int, int], int] = {}
    # The list grows as it is read, so that trunks claim their ground before twigs do.
    for number, (place, heading, width, arch) in enumerate(tips):
        bend, side, winding = 0.0, random.choice([-1, 1]), random.uniform(0.05, 0.13)
        for age, (wobble, chance, share, angle) in enumerate(random.uniform(size=(140, 4)).tolist()):
            owner = owners.setdefault((math.floor(place.real / _CELL), math.floor(place.imag / _CELL)), number)
            blocked = owner != number and age > 4 and width < 0.005
            if blocked or width < _FINEST or abs(place) > _REACH or abs(place - fovea) < 0.045:
                break
            bend = 0.55 * bend + winding * 3.5 * (wobble - 0.5) * (0.006 / width) ** 0.4
            outward = (place - disc) / abs(place - disc)
            course = ahead * np.exp(1j * arch * 1.45 * (1 - min(age / 34, 1.1))) if arch else outward
            heading *= np.exp(1j * (bend + (0.25 if arch else 6 * width) * (course / heading).imag))
            following = place + _STEP * heading
            segments.append((place.real, place.imag, following.real, following.imag, width * calibre))
            place, width = following, width * 0.995 - 0.00002
            if age > 3 and chance < 0.12:
                side, share = -side, 0.35 + 0.4 * share
                tips.append((place, heading * np.exp(1j * side * (0.6 + 0.8 * angle)), max(width * share, 0.0022), 0))
                heading, width = heading * np.exp(-0.4j * side * share), width * (1 - share**3) ** 0.25
    return np.array(segments)
