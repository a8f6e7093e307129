"""Everything that the panel for photographs does, for the panel and for the Python console."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gaussiandir.commands.batch.retina import RETINA_BATCH
from gaussiandir.errors import NoReliableMatch
from gaussiandir.extras import retina_extra
from gaussiandir.geometry.grid import Grid
from gaussiandir.scene import dependencies
from gaussiandir.scene.core.choices import PathLike
from gaussiandir.scene.core.logic import FIXED_POINTS, MOVING_POINTS, ModuleLogic
from gaussiandir.scene.core.node_files import displayed_volume, write_inputs
from gaussiandir.scene.core.nodes import own_grid
from gaussiandir.scene.core.outputs import output_files, publish, read_result
from gaussiandir.scene.core.result import Node, SceneResult
from gaussiandir.scene.core.run import Run
from gaussiandir.scene.core.sample_data import PhantomNodes, add_landmarks
from gaussiandir.scene.core.worker import Task
from gaussiandir.scene.panels.retina import photographs
from gaussiandir.scene.panels.retina.choices import RetinaSelection, agree_to_download, check_photographs, path_or_name
from gaussiandir.scene.panels.retina.displays import PhotographsResult, RetinaDisplays
from gaussiandir.scene.panels.retina.photographs import add_photograph, placed_pixels


@dataclass(frozen=True)
class GeneratedPair:
    nodes: PhantomNodes
    report: dict[str, Any] = field(default_factory=dict)


class RetinaLogic(ModuleLogic):
    displays_type = RetinaDisplays
    selection_type = RetinaSelection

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
        check_photographs(self.selection)

    def start_selected(self) -> Run[SceneResult]:
        return self._start(self.selection)

    @property
    def displays(self) -> RetinaDisplays:
        return RetinaDisplays(self.getParameterNode())

    def select(self, **changes: Any) -> None:
        """Change what the panel shows. Another method drops the model and the matcher."""
        if changes.get("method", self.selection.method) != self.selection.method:
            changes = {"model": "", "matcher": ""} | changes
        super().select(**changes)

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

        def adopt(pair: GeneratedPair) -> None:
            fixed, moving, *landmarks = pair.nodes
            self.select(fixed=fixed, moving=moving)
            for role, points in zip((FIXED_POINTS, MOVING_POINTS), landmarks, strict=True):
                self.getParameterNode().SetNodeReferenceID(role, points.GetID())
            self._show_without_result(fixed)

        # The pair is drawn with OpenCV, which only the worker has.
        task = Task(RETINA_BATCH.name, "generation of photographs", extra="retina")
        return self.launch(task, lambda folder: {"output_phantom": folder / "phantom.npz"}, _generated, adopt)

    def _start(self, selection: RetinaSelection) -> Run[SceneResult]:
        self._check_idle()
        settings = check_photographs(selection)
        # As they will be stored, whatever their spelling and type.
        others = {name: value for name, value in vars(settings).items() if name != "method"}
        selection = replace(selection, method=settings.method, settings=others)
        if settings.method != "gaussian":
            dependencies.check_torch()
        agree_to_download(selection)
        models, grids = {name: path_or_name(getattr(selection, name)) for name in ("model", "matcher")}, list[Grid]()

        def prepare(folder: Path) -> dict[str, Any]:
            copies = {role: displayed_volume(getattr(selection, role)) for role in selection.NODES}
            grids.extend(map(own_grid, copies.values()))
            outputs = {
                "out": selection.folder,
                "overwrite": selection.overwrite,
                "output_matches": folder / "matches.csv",
            }
            return vars(settings) | models | outputs | write_inputs(copies, folder) | output_files(folder, ["warped"])

        def collect(_: object, folder: Path) -> SceneResult:
            pixels = np.loadtxt(folder / "matches.csv", delimiter=",", skiprows=1, ndmin=2)
            matches = np.hstack([pixels, *map(placed_pixels, grids, np.hsplit(pixels, 2))])
            return publish(read_result(folder, matches=matches), selection.pair, kind=PhotographsResult)

        def hide_earlier_result(run: Run[SceneResult]) -> None:
            if isinstance(run.error, NoReliableMatch):  # One that stayed in view would pass for this run's.
                self._show_without_result(selection.fixed)

        def adopt(result: SceneResult) -> None:
            # Consent to replace a result is for one run.
            replace(selection, overwrite=False).write(self.getParameterNode())
            self.result = result

        needed = {f"{role} photograph": getattr(selection, role) for role in selection.NODES}
        task = Task(
            RETINA_BATCH.name, "registration", RETINA_BATCH.options, retina_extra(settings.method, models["model"])
        )
        run = self.launch(task, prepare, collect, adopt, needed)
        run.when_done(hide_earlier_result)
        return run

    def _show_without_result(self, photograph: Node) -> None:
        self.result = None
        photographs.show_alone(photograph)


def _generated(_: object, folder: Path) -> GeneratedPair:
    nodes, landmarks = [], []
    with np.load(folder / "phantom.npz") as arrays:
        for role, name in ("fixed", "First visit"), ("moving", "Second visit"):
            nodes.append(add_photograph(arrays[role], name))
            points = placed_pixels(own_grid(nodes[-1]), arrays[f"{role}_points"])
            landmarks.append(add_landmarks(points, f"{name} landmarks"))
    return GeneratedPair(PhantomNodes(*nodes, *landmarks))
