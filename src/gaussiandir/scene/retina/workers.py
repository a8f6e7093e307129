"""Runs of the batch module for photographs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import slicer

from gaussiandir.errors import InputError, NoReliableMatch
from gaussiandir.retina.settings import RetinaSettings
from gaussiandir.scene.batch_run import BatchRun, setting_values, temporary_folder
from gaussiandir.scene.inputs import displayed_volume
from gaussiandir.scene.reslice import own_grid
from gaussiandir.scene.retina.downloads import model_argument
from gaussiandir.scene.retina.photographs import add_photograph, placed_pixels
from gaussiandir.scene.retina.selection import RetinaSelection
from gaussiandir.scene.sample_data import PhantomNodes, add_landmarks
from gaussiandir.scene.worker import Products, RegistrationWorker

_MATCHES, _PHANTOM = "matches.csv", "phantom.npz"
_IN_PANEL_TERMS = {
    r'Install with: pip install "gaussiandir\[(.+?)\]"': (
        r"In the Python console, run: from gaussiandir.scene.dependencies import ensure_installed; "
        r'ensure_installed(extra="\1")'
    ),
    r" \S*_vtkMRML\S*\.nrrd": "",
}


class RetinaWorker(RegistrationWorker):
    wording = _IN_PANEL_TERMS

    def __init__(self, selection: RetinaSelection, settings: RetinaSettings) -> None:
        nodes = {f"{role}Volume": displayed_volume(getattr(selection, role)) for role in selection.NODES}
        self._grids = [own_grid(node) for node in nodes.values()]
        if selection.moving.GetImageData().GetNumberOfScalarComponents() >= 3:
            self._volume_class = "vtkMRMLVectorVolumeNode"
        self._out = selection.folder
        values = setting_values(settings) | {"resultFolder": str(self._out or "")}
        values |= {"model": model_argument(selection.model), "matcher": model_argument(selection.matcher)}
        with temporary_folder() as folder:
            values |= {"overwrite": selection.overwrite, "outputMatches": str(folder / _MATCHES)}
        super().__init__(slicer.modules.retinaregcli, folder, nodes, values, ["warped"])

    def products(self) -> Products:
        try:
            products = super().products()
        except InputError as error:
            before, after = str(NoReliableMatch("\0")).split("\0")
            if str(error).startswith(before):
                raise NoReliableMatch(str(error).removeprefix(before).removesuffix(after)) from None
            raise
        if (warped := products.volumes["warped"]).IsA("vtkMRMLVectorVolumeNode"):
            warped.SetVoxelVectorType(warped.VoxelVectorTypeColorRGB)
        pixels = np.loadtxt(self.folder / _MATCHES, delimiter=",", skiprows=1, ndmin=2)
        placed = map(placed_pixels, self._grids, np.hsplit(pixels, 2))
        return replace(products, matches=np.hstack([pixels, *placed]))


@dataclass(frozen=True)
class GeneratedPair:
    nodes: PhantomNodes
    report: dict[str, Any] = field(default_factory=dict)


class PhantomWorker(BatchRun):
    """The pair is drawn with OpenCV, which only the worker has."""

    task = "generation of photographs"

    def __init__(self) -> None:
        with temporary_folder() as folder:
            values = {"outputPhantom": str(folder / _PHANTOM)}
        super().__init__(slicer.modules.retinaregcli, folder, {}, values)

    def generated(self) -> GeneratedPair:
        self.check_completed()
        photographs, landmarks = [], []
        with np.load(self.folder / _PHANTOM) as arrays:
            for role, name in ("fixed", "First visit"), ("moving", "Second visit"):
                photographs.append(add_photograph(arrays[role], name))
                points = placed_pixels(own_grid(photographs[-1]), arrays[f"{role}_points"])
                landmarks.append(add_landmarks(points, f"{name} landmarks"))
        return GeneratedPair(PhantomNodes(*photographs, *landmarks))
