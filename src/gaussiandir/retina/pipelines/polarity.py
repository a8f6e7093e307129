"""Telling whether a picture's vessels are dark, as in a photograph, or bright, as in an angiogram."""

from gaussiandir.errors import NoReliableMatch
from gaussiandir.photograph import Photograph, by_vessels_found, vessel_share

# Read the wrong way, a picture still has some long lines, between vessels that run side by side.
_RIVAL = 0.25
# As a share of the field of view. A clear picture has 4 to 10%.
_FAINT = 0.02
# The widest vessels are a hundredth of the field of view across.
_LEAST_DIAMETER = 128


def readings(photograph: Photograph, role: str) -> list[Photograph]:
    """The photograph under the polarity that finds most long vessels, and then under the others if that is close."""
    best, other = by_vessels_found(photograph)
    if not vessel_share(best):
        raise NoReliableMatch(f"the {role} photograph is blank, or shows no vessels")
    return [best] if vessel_share(other) < _RIVAL * vessel_share(best) else [best, photograph.read_as("mixed"), other]


def require_legible(photograph: Photograph, role: str) -> None:
    """For a pair that did not match: a picture this poor explains it, and says nothing of whose eye it shows."""
    if photograph.diameter < _LEAST_DIAMETER:
        raise NoReliableMatch(
            f"the retina is only {photograph.diameter:.0f} px across in the {role} photograph, too few for its vessels"
        )
    if vessel_share(photograph) < _FAINT:
        raise NoReliableMatch(f"the vessels of the {role} photograph are too faint or too few to be matched")
