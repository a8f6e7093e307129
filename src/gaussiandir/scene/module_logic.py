"""What the logic of every panel has: the run under way, the result, and its displays."""

from typing import Any, ClassVar

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from gaussiandir.errors import FAILED_REFUSAL, InputError
from gaussiandir.scene.carry import carried_copy
from gaussiandir.scene.displays import Displays
from gaussiandir.scene.run import Outcome, Run
from gaussiandir.scene.scene_result import Node, SceneResult

RESULT, FIXED_POINTS, MOVING_POINTS = "Result", "FixedPoints", "MovingPoints"


class ModuleLogic(ScriptedLoadableModuleLogic):
    """All its state is on the scene's parameter node, so every instance agrees with the panel."""

    displays_type: ClassVar[type[Displays]] = Displays
    _latest_runs: ClassVar[dict[str, Run[Any]]] = {}

    def select(self, **changes: Any) -> None:
        """Change what the panel shows."""
        raise NotImplementedError

    def check_selected(self) -> None:
        """Raise an `InputError` if the Register button has to be disabled."""
        raise NotImplementedError

    def start_selected(self) -> Run[SceneResult]:
        """What the Register button does."""
        raise NotImplementedError

    @property
    def running(self) -> Run[Any] | None:
        run = self._latest_runs.get(self.moduleName)
        return None if run is None or run.done else run

    @property
    def result(self) -> SceneResult | None:
        """The one that the panel and the displays show."""
        transform = self.getParameterNode().GetNodeReference(RESULT)
        return None if transform is None else self.displays_type.result_type(transform)

    @result.setter
    def result(self, result: SceneResult | None) -> None:
        self.getParameterNode().SetNodeReferenceID(RESULT, None if result is None else result.transform.GetID())
        self.displays.follow(result)

    @property
    def displays(self) -> Displays:
        return self.displays_type(self.getParameterNode())

    def carry_to_fixed(self, node: Node, *, use_failed: bool = False) -> Node:
        """A copy of a segmentation, model, point list or volume, moved from the moving volume to the fixed one."""
        if (result := self.result) is None:
            raise InputError("There is no result to carry it with. Register two volumes first.")
        if result.report["status"] == "failed" and not use_failed:
            raise InputError(FAILED_REFUSAL)
        return carried_copy(node, result)

    def _check_idle(self) -> None:
        """Slicer runs one batch module at a time, so a second run would only wait, perhaps for hours."""
        for module, run in self._latest_runs.items():
            if not run.done:
                where = "" if module == self.moduleName else f" in {module}"
                raise InputError(f"A {run.task} is running already{where}. Wait for it, or cancel it.")

    def _watch(self, run: Run[Outcome]) -> Run[Outcome]:
        self._latest_runs[self.moduleName] = run
        return run
