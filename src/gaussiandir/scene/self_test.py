"""What Slicer's Self Tests module runs: the phantom, from the scene through the worker and back."""

import numpy as np
import slicer

from gaussiandir.scene.dense.logic import DenseLogic
from gaussiandir.scene.logic import RegistrationLogic
from gaussiandir.scene.retina.logic import RetinaLogic


def phantom_errors(logic: RegistrationLogic | DenseLogic | RetinaLogic) -> tuple[float, float]:
    """The landmarks' mean error in millimetres, before and after. A generated photograph's pixel is one."""
    phantom = logic.load_phantom()
    logic.start_selected().wait()
    fixed, moving, carried = (
        slicer.util.arrayFromMarkupsControlPoints(points)
        for points in (phantom.fixed_points, phantom.moving_points, logic.carry_to_fixed(phantom.moving_points))
    )
    before, after = (float(np.linalg.norm(points - fixed, axis=1).mean()) for points in (moving, carried))
    return before, after
