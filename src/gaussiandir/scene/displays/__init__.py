"""What a result looks like in the slice and 3D views."""

from gaussiandir.scene.displays.landmark_table import LandmarkRow
from gaussiandir.scene.displays.switchboard import Displays

__all__ = ["Displays", "LandmarkRow"]
