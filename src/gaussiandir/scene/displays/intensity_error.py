"""What is left of the difference between the volumes, laid in colour over the fixed one."""

import numpy as np

from gaussiandir.scene.displays import views
from gaussiandir.scene.displays.colours import BOTTOM_LEFT, colour_table, legend_top, ramp, show_legend
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.displays.voxels import aligned_pair, finite_sample, show_volume
from gaussiandir.scene.scene_result import SceneResult

# Small errors are black, not faint: a slice view draws each voxel either wholly or not at all.
_COLOURS = (0.0, 0.0, 0.0), (0.35, 0.08, 0.5), (0.85, 0.15, 0.4), (1.0, 0.5, 0.05), (1.0, 0.95, 0.35)
_FULL_SCALE = 0.25  # of the fixed volume's range, not of the errors', so that a better result looks better
_OPACITY = 0.75


def show(group: NodeGroup, result: SceneResult) -> None:
    grid, fixed, warped = aligned_pair(result)
    errors = np.subtract(fixed, warped, dtype=np.float32)
    np.abs(errors, out=errors)
    low, high = np.percentile(finite_sample(fixed), [0.5, 99.5])
    volume = show_volume(group, "intensity error", errors, grid, (0, legend_top(_FULL_SCALE * (high - low) or 1)))
    table = colour_table(group, "intensity error", ramp(_COLOURS))
    volume.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
    views.set_layers(group.scene, result.fixed, volume, _OPACITY)
    show_legend(volume, "Intensity error", BOTTOM_LEFT)
