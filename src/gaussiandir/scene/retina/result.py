"""A registration of two photographs as it lives in a scene."""

import numpy as np
import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.displays.world import needed_volume, placement
from gaussiandir.scene.reslice import own_grid, transformed
from gaussiandir.scene.scene_result import MATCHES, Node, SceneResult


class RetinaResult(SceneResult):
    """The transform is in the world's RAS, as any other. The report and the errors are in pixels."""

    VERSION_KEY = "GaussianDIR.Retina.FormatVersion"
    UNIT = "px"

    @property
    def matches(self) -> Node:
        """A table."""
        return self.transform.GetNodeReference(MATCHES)

    def matched_points(self, role: str) -> np.ndarray:
        """Where the matches lay in the world, on the "fixed" or the "moving" photograph."""
        names = [f"{role}_{axis}" for axis in "ras"]
        if self.matches is None or any(self.matches.GetColumnIndex(name) < 0 for name in names):
            raise InputError("This result's table of matches has been deleted or changed. Register again.")
        return np.column_stack([slicer.util.arrayFromTableColumn(self.matches, name) for name in names]).astype(float)

    def pixels(self, points: np.ndarray, role: str) -> np.ndarray:
        """World points as the (column, row) of the "fixed" or the "moving" photograph."""
        volume = needed_volume(getattr(self, role), role)
        return own_grid(volume).world_to_index(transformed(placement(volume, self).GetInverse(), points))[:, :0:-1]
