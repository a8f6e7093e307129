"""The displays of a result of photographs."""

import slicer

from gaussiandir.errors import InputError
from gaussiandir.scene.displays.switchboard import COMPARISON, LANDMARK_ERRORS, Displays
from gaussiandir.scene.retina import markups
from gaussiandir.scene.retina.result import RetinaResult

MATCHES, FLICKER = "matches", "flicker"
MODES = "before", "after", "checkerboard", FLICKER


class RetinaDisplays(Displays):
    result_type = RetinaResult
    switches = MATCHES, LANDMARK_ERRORS
    _show_landmark_errors = staticmethod(markups.show_landmark_errors)

    def set_matches(self, visible: bool) -> None:
        with self._switching(MATCHES, visible) as group:
            if visible:
                markups.show_matches(group, RetinaResult(self._result().transform))

    def compare(self, mode: str) -> None:
        """Show "before", "after", "checkerboard" or "flicker". The last has the layers of "after", for `flick`."""
        if mode not in MODES:
            raise InputError(f"There is no comparison called {mode!r}. Use one of: {', '.join(MODES)}.")
        with self._changing():
            super().compare("after" if mode == FLICKER else mode)
            self._set(COMPARISON, mode)

    def flick(self) -> None:
        """Show the other photograph of a flicker, in the views that the user has not given other volumes."""
        if self.comparison != FLICKER or self._node("Result") is None:
            return
        result = self._result()
        aligned = result.warped, result.moving, self._group(COMPARISON).get("after")
        fixed_id, aligned_ids = result.fixed and result.fixed.GetID(), {node.GetID() for node in aligned if node}
        for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
            if layers.GetBackgroundVolumeID() == fixed_id and layers.GetForegroundVolumeID() in aligned_ids:
                layers.SetForegroundOpacity(float(layers.GetForegroundOpacity() < 1))

    def _rebuild(self, name: str) -> None:
        if name == MATCHES:
            self.set_matches(True)
        else:
            super()._rebuild(name)
