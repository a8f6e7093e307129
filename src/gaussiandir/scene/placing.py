"""Placing one guidance pair with the mouse: a click on the fixed volume, then one on the moving volume."""

import slicer

from gaussiandir.scene.displays import views
from gaussiandir.scene.guidance import counts, placed_rows
from gaussiandir.scene.nodes import is_in_scene, is_under
from gaussiandir.scene.scene_result import Node, SceneResult
from gaussiandir.scene.selection import Selection


class PairPlacement:
    """The slice views show the volume whose `role` is to be clicked, and return to what they showed at the end.

    Call `advance` after the mouse mode changes, but not from that event, in which Slicer is still placing the point.
    """

    def __init__(self, selection: Selection, result: SceneResult | None) -> None:
        self._selection, self._result = selection, result
        self._interaction = slicer.app.applicationLogic().GetInteractionNode()
        self._persistence = self._interaction.GetPlaceModePersistence()
        self._layers = [
            (each, each.GetBackgroundVolumeID(), each.GetForegroundVolumeID(), each.GetForegroundOpacity())
            for each in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
        ]
        self.role = ""
        self._ask()

    def advance(self) -> None:
        if not self.role or self._is_waiting():
            return
        fixed, moving = now = counts(self._selection)
        if self._is_intact() and sum(now) > sum(self._counts) and fixed != moving:
            self._ask()
        else:
            self.stop()

    def stop(self) -> None:
        if not self.role:
            return
        if self._is_active():
            self._interaction.SetCurrentInteractionMode(self._interaction.ViewTransform)
        self._interaction.SetPlaceModePersistence(self._persistence)
        role, self.role = self.role, ""
        if not (is_in_scene(self._selection.fixed) or is_in_scene(self._selection.moving)):
            return  # The scene was closed, and the IDs may be those of other nodes.
        for layers, *volumes, opacity in self._layers:
            background, foreground = (each if each and slicer.mrmlScene.GetNodeByID(each) else None for each in volumes)
            layers.SetBackgroundVolumeID(background)
            layers.SetForegroundVolumeID(foreground)
            layers.SetForegroundOpacity(opacity)
        if role == "moving":
            views.slice_through(slicer.mrmlScene, self._partner)

    @property
    def _points(self) -> Node:
        return getattr(self._selection, f"{self.role}_guidance")

    def _is_intact(self) -> bool:
        return all(map(is_in_scene, self._selection.nodes.values()))

    def _is_active(self) -> bool:
        active = slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID()
        return bool(active == self._points.GetID() or not is_in_scene(self._points))

    def _is_waiting(self) -> bool:
        is_placing = self._interaction.GetCurrentInteractionMode() == self._interaction.Place
        return is_placing and self._is_intact() and self._is_active() and counts(self._selection) == self._counts

    def _ask(self) -> None:
        self._counts = fixed, moving = counts(self._selection)
        self.role = "moving" if moving < fixed else "fixed"
        volume = getattr(self._selection, self.role)
        if not self._points.GetNumberOfControlPoints():
            self._points.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        self._points.SetDisplayVisibility(True)
        views.set_layers(slicer.mrmlScene, volume)
        if self.role == "moving":
            self._go_to_partner(moving)
        slicer.modules.markups.logic().SetActiveList(self._points)
        self._interaction.SetPlaceModePersistence(False)
        self._interaction.SetCurrentInteractionMode(self._interaction.Place)

    def _go_to_partner(self, pair: int) -> None:
        """The result's guess is the nearest place to start looking."""
        points, moving, result = self._selection.fixed_guidance, self._selection.moving, self._result
        self._partner = guess = tuple(points.GetNthControlPointPositionWorld(placed_rows(points)[pair]))
        if result is not None and result.moving is moving and not is_under(moving, result.transform):
            guess = result.transform.GetTransformFromParent().TransformPoint(guess)
        views.slice_through(slicer.mrmlScene, guess)
