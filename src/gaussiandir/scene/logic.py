"""Everything that the panel does, for the panel and for the Python console."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from gaussiandir.errors import InputError
from gaussiandir.scene import dependencies
from gaussiandir.scene.carry import carried_copy
from gaussiandir.scene.checks import check
from gaussiandir.scene.displays import Displays
from gaussiandir.scene.presets import Presets
from gaussiandir.scene.run import Run
from gaussiandir.scene.sample_data import PhantomNodes, add_phantom
from gaussiandir.scene.scene_result import Node, SceneResult
from gaussiandir.scene.selection import Selection

RESULT, FIXED_POINTS, MOVING_POINTS = "Result", "FixedPoints", "MovingPoints"


class RegistrationLogic(ScriptedLoadableModuleLogic):
    """All its state is on the scene's parameter node, so every instance agrees with the panel."""

    _latest_run: ClassVar[Run | None] = None

    def register(self, fixed: Node, moving: Node, **options: Any) -> SceneResult:
        """As `start`, but wait for the result."""
        return self.start(fixed, moving, **options).wait()

    def start(
        self,
        fixed: Node,
        moving: Node,
        *,
        preset: str | None = None,
        settings: Mapping[str, Any] | None = None,
        fixed_mask: Node = None,
        fixed_segment: str = "",
        moving_mask: Node = None,
        moving_segment: str = "",
        initial_transform: Node = None,
        outputs: Iterable[str] = ("warped",),
        **changes: Any,
    ) -> Run:
        """Begin to register two volumes as they are displayed, in another process.

        A mask is a label map, or a segmentation with the name of a segment. `outputs` are any of "warped",
        "jacobian" and "magnitude". `settings` overrides the preset, and keywords such as `steps=400` override both.
        """
        selection = Selection(
            fixed=fixed,
            moving=moving,
            fixed_mask=fixed_mask,
            fixed_segment=fixed_segment,
            moving_mask=moving_mask,
            moving_segment=moving_segment,
            initial_transform=initial_transform,
            preset=preset,
            settings=asdict(self.presets.load(preset).updated({**(settings or {}), **changes})),
            outputs=(outputs,) if isinstance(outputs, str) else tuple(outputs),
        )
        return self._start(selection)

    def start_selected(self) -> Run:
        """What the Register button does."""
        return self._start(self.selection)

    @property
    def running(self) -> Run | None:
        run = RegistrationLogic._latest_run
        return None if run is None or run.done else run

    @property
    def selection(self) -> Selection:
        return Selection.read(self.getParameterNode())

    def select(self, **changes: Any) -> None:
        """Change what the panel shows. A `preset` brings its settings with it."""
        if "preset" in changes and "settings" not in changes:
            changes["settings"] = asdict(self.presets.load(changes["preset"]))
        replace(self.selection, **changes).write(self.getParameterNode())

    @property
    def result(self) -> SceneResult | None:
        """The one that the panel and the displays show."""
        transform = self.getParameterNode().GetNodeReference(RESULT)
        return None if transform is None else SceneResult(transform)

    @result.setter
    def result(self, result: SceneResult | None) -> None:
        self.getParameterNode().SetNodeReferenceID(RESULT, None if result is None else result.transform.GetID())
        self.displays.follow(result)

    @property
    def displays(self) -> Displays:
        return Displays(self.getParameterNode())

    @property
    def presets(self) -> Presets:
        return Presets()

    def carry_to_fixed(self, node: Node) -> Node:
        """A copy of a segmentation, model, point list or volume, moved from the moving volume to the fixed one."""
        if (result := self.result) is None:
            raise InputError("There is no result to carry it with. Register two volumes first.")
        return carried_copy(node, result)

    def load_phantom(self) -> PhantomNodes:
        """Add a breathing chest and its landmarks to the scene, ready to register."""
        phantom, parameters = add_phantom(), self.getParameterNode()
        Selection(fixed=phantom.fixed, moving=phantom.moving, outputs=self.selection.outputs).write(parameters)
        self.select(preset="lung-ct")
        parameters.SetNodeReferenceID(FIXED_POINTS, phantom.fixed_points.GetID())
        parameters.SetNodeReferenceID(MOVING_POINTS, phantom.moving_points.GetID())
        return phantom

    def _start(self, selection: Selection) -> Run:
        if self.running is not None:
            raise InputError("A registration is running already. Wait for it, or cancel it.")
        settings = check(selection)
        dependencies.ensure_installed()

        def adopt(result: SceneResult) -> None:
            selection.write(self.getParameterNode())
            self.result = result

        RegistrationLogic._latest_run = run = Run(selection, settings, adopt)
        return run
