"""Matches and landmark errors, drawn on the fixed photograph. Moving points are carried there by the result."""

import numpy as np

from gaussiandir.scene.displays import landmark_errors, landmark_table, meshes
from gaussiandir.scene.displays.colours import GREEN, Colour
from gaussiandir.scene.displays.node_group import NodeGroup
from gaussiandir.scene.displays.shapes import show_model, show_near_slices, show_points
from gaussiandir.scene.displays.world import fixed_grid, fixed_to_moving, longest_side
from gaussiandir.scene.reslice import transformed
from gaussiandir.scene.retina.result import RetinaResult
from gaussiandir.scene.scene_result import Node, SceneResult

MOST_MATCHES = 500
# A fundus is red, so the usual red would not show.
_CYAN: Colour = (0.1, 0.9, 1.0)


def show_matches(group: NodeGroup, result: RetinaResult) -> None:
    """A cross for each fixed point, and a dot for its partner, which lies in its centre if the result fits."""
    fixed, moving = result.matched_points("fixed"), result.matched_points("moving")
    chosen = np.linspace(0, len(fixed) - 1, min(len(fixed), MOST_MATCHES)).round().astype(int)
    size = longest_side(fixed_grid(result))
    crosses = show_points(group, "fixed matches", fixed[chosen], GREEN, size / 45).GetDisplayNode()
    crosses.SetGlyphType(crosses.Cross2D)
    show_points(group, "moving matches", _on_fixed(result, moving[chosen]), _CYAN, size / 200)


def show_landmark_errors(group: NodeGroup, result: SceneResult, fixed_points: Node, moving_points: Node) -> None:
    """Errors are in the moving photograph's pixels, as `gaussiandir evaluate` has them."""
    result = RetinaResult(result.transform)
    start, true, names = landmark_errors.paired(group, result, fixed_points, moving_points)
    size, true_pixels = longest_side(fixed_grid(result)), result.pixels(true, "moving")
    errors = np.linalg.norm(result.pixels(fixed_to_moving(result, start), "moving") - true_pixels, axis=1)
    before = np.linalg.norm(result.pixels(start, "fixed") - true_pixels, axis=1)
    landmark_table.write(group, names, errors, before, start, np.zeros(len(start), bool), result.UNIT)
    show_model(group, "motion error", meshes.arrows(start, _on_fixed(result, true) - start, size / 500), _CYAN)
    show_near_slices(group, "motion error", size / 40)
    landmark_errors.show_bands(group, start, errors, names, size / 60, result.UNIT)


def _on_fixed(result: RetinaResult, points: np.ndarray) -> np.ndarray:
    return transformed(result.transform.GetTransformToParent(), points)
