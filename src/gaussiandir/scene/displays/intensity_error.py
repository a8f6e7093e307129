"""What is left of the difference between the volumes, laid in colour over the fixed one."""

import numpy as np

from gaussiandir.scene.displays import views
from gaussiandir.scene.displays.colours import BOTTOM_LEFT, colour_table, legend_top, ramp, show_legend
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.displays.voxels import aligned_pair, finite_sample, show_volume
from gaussiandir.scene.scene_result import SceneResult

_COLOURS = (0.45, 0.1, 0.6), (0.85, 0.15, 0.4), (1.0, 0.5, 0.05), (1.0, 0.95, 0.35)
_FULL_SCALE = 0.25  # of the fixed volume's range, not of the errors', so that a better result looks better
_OPAQUE_FROM = 0.4  # of the legend; below it the colours fade, so that noise does not hide the anatomy


def show(group: NodeGroup, result: SceneResult) -> None:
    grid, fixed, warped = aligned_pair(result)
    errors = np.subtract(fixed, warped, dtype=np.float32)
    np.abs(errors, out=errors)
    low, high = np.percentile(finite_sample(fixed), [0.5, 99.5])
    volume = show_volume(group, "intensity error", errors, grid, (0, legend_top(_FULL_SCALE * (high - low) or 1)))
    colours = ramp(_COLOURS)
    opacities = np.minimum(np.linspace(0, 1 / _OPAQUE_FROM, len(colours)), 1) ** 2
    table = colour_table(group, "intensity error", np.column_stack([colours, opacities]))
    volume.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
    views.set_layers(group.scene, result.fixed, volume, 0.9)
    show_legend(volume, "Intensity error", BOTTOM_LEFT)
