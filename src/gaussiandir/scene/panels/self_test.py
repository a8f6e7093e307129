"""What Slicer's Self Tests module runs: the phantom, from the scene through the worker and back."""

import numpy as np
import slicer

from gaussiandir.scene.core.nodes import add_named
from gaussiandir.scene.core.sample_data import add_phantom
from gaussiandir.scene.panels.dense.logic import DenseLogic
from gaussiandir.scene.panels.gaussian.logic import RegistrationLogic
from gaussiandir.scene.panels.retina.logic import RetinaLogic
from gaussiandir.scene.panels.workflows.logic import WorkflowsLogic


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


def sequence_errors(logic: WorkflowsLogic) -> tuple[float, float]:
    """The same, for the phantom as a sequence of two phases, whose landmarks are followed."""
    phantom, phases = add_phantom(), add_named("vtkMRMLSequenceNode", "Breath")
    for value, volume in ("0", phantom.fixed), ("50", phantom.moving):
        phases.SetDataNodeAtValue(volume, value)
    nodes = logic.start_sequence(phases, reference="0", points=phantom.fixed_points).wait().nodes
    fixed, moving, followed = map(
        slicer.util.arrayFromMarkupsControlPoints,
        (phantom.fixed_points, phantom.moving_points, nodes["points"].GetDataNodeAtValue("50")),
    )
    before, after = (float(np.linalg.norm(points - moving, axis=1).mean()) for points in (fixed, followed))
    return before, after
