"""Everything that the panel for photographs does, for the panel and for the Python console."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaussiandir.errors import NoReliableMatch
from gaussiandir.extras import retina_extra
from gaussiandir.scene import checks, dependencies
from gaussiandir.scene.choices import PathLike
from gaussiandir.scene.module_logic import FIXED_POINTS, MOVING_POINTS, ModuleLogic
from gaussiandir.scene.outputs import publish
from gaussiandir.scene.retina import photographs
from gaussiandir.scene.retina.displays import RetinaDisplays
from gaussiandir.scene.retina.downloads import agree_to_download, model_argument
from gaussiandir.scene.retina.result import RetinaResult
from gaussiandir.scene.retina.selection import RetinaSelection, check
from gaussiandir.scene.retina.workers import GeneratedPair, PhantomWorker, RetinaWorker
from gaussiandir.scene.run import Run
from gaussiandir.scene.sample_data import PhantomNodes
from gaussiandir.scene.scene_result import Node, SceneResult


class RetinaLogic(ModuleLogic):
    displays_type = RetinaDisplays

    def register(self, fixed: Node, moving: Node, **options: Any) -> SceneResult:
        """As `start`, but wait for the result."""
        return self.start(fixed, moving, **options).wait()

    def start(
        self,
        fixed: Node,
        moving: Node,
        *,
        method: str = "gaussian",
        model: PathLike | None = None,
        matcher: PathLike | None = None,
        out: PathLike | None = None,
        overwrite: bool = False,
        **changes: Any,
    ) -> Run[SceneResult]:
        """Begin to register two photographs as they are displayed, in another process.

        `out` is a folder for the whole result. The rest is as for `gaussiandir.register_retina`.
        """
        selection = RetinaSelection(
            fixed=fixed,
            moving=moving,
            method=method,
            model=os.fspath(model or ""),
            matcher=os.fspath(matcher or ""),
            out=os.fspath(out or ""),
            overwrite=bool(overwrite),
            settings=changes,
        )
        return self._start(selection)

    def check_selected(self) -> None:
        check(self.selection)

    def start_selected(self) -> Run[SceneResult]:
        return self._start(self.selection)

    @property
    def displays(self) -> RetinaDisplays:
        return RetinaDisplays(self.getParameterNode())

    @property
    def selection(self) -> RetinaSelection:
        return RetinaSelection.read(self.getParameterNode())

    def select(self, **changes: Any) -> None:
        """Change what the panel shows. Another method drops the model and the matcher."""
        if changes.get("method", self.selection.method) != self.selection.method:
            changes = {"model": "", "matcher": ""} | changes
        RetinaSelection.change(self.getParameterNode(), **changes)

    def load_photograph(self, path: PathLike, role: str) -> Node:
        """Load one file, show it, and select it as the "fixed" or the "moving" photograph."""
        node = photographs.load_photograph(Path(path), role)
        self.select(**{role: node})
        self._show_without_result(node)
        return node

    def load_phantom(self) -> PhantomNodes:
        """As `start_phantom`, but wait for the nodes."""
        return self.start_phantom().wait().nodes

    def start_phantom(self) -> Run[GeneratedPair]:
        """Begin to generate two photographs and their landmarks, ready to register."""
        self._check_idle()
        checks.check_loaded("retinaregcli")
        dependencies.ensure_installed(extra="retina")

        def adopt(pair: GeneratedPair) -> None:
            fixed, moving, *landmarks = pair.nodes
            self.select(fixed=fixed, moving=moving)
            for role, points in zip((FIXED_POINTS, MOVING_POINTS), landmarks, strict=True):
                self.getParameterNode().SetNodeReferenceID(role, points.GetID())
            self._show_without_result(fixed)

        worker = PhantomWorker()
        return self._watch(Run(worker, {}, worker.generated, adopt))

    def _start(self, selection: RetinaSelection) -> Run[SceneResult]:
        self._check_idle()
        settings = check(selection)
        # As they will be stored, whatever their spelling and type.
        others = {name: value for name, value in vars(settings).items() if name != "method"}
        selection = replace(selection, method=settings.method, settings=others)
        if settings.method != "gaussian":
            dependencies.check_torch()
        agree_to_download(selection)
        dependencies.ensure_installed(extra=retina_extra(settings.method, model_argument(selection.model)))
        worker = RetinaWorker(selection, settings)

        def collect() -> SceneResult:
            try:
                return publish(worker.products(), selection.pair, kind=RetinaResult)
            except NoReliableMatch:
                # An earlier result that stayed in view would pass for this one.
                self._show_without_result(selection.fixed)
                raise

        def adopt(result: SceneResult) -> None:
            # Consent to replace a result is for one run.
            replace(selection, overwrite=False).write(self.getParameterNode())
            self.result = result

        needed = {f"{role} photograph": getattr(selection, role) for role in selection.NODES}
        return self._watch(Run(worker, needed, collect, adopt))

    def _show_without_result(self, photograph: Node) -> None:
        self.result = None
        photographs.show_alone(photograph)
