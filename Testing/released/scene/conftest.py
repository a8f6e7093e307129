import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from slicer_runtime.fixtures import *  # noqa: F403

ROOT = Path(__file__).parents[3]
MODULES = {
    "gaussian": "GaussianDIRModule",
    "dense": "DenseDeformModule",
    "retina": "RetinaRegModule",
    "workflows": "DIRWorkflowsModule",
}


@pytest.fixture
def logics(desktop):
    """Slicer with the extension installed, and each module's logic as the console makes it."""
    for name in ("GaussianDIRCLI", "DenseDeformCLI", "DenseTrainCLI", "RetinaRegCLI", "DIRWorkflowsCLI"):
        desktop.load_cli(ROOT / "BatchModules" / f"{name}.py")
    for name in MODULES.values():
        desktop.load_module(ROOT / name / f"{name}.py")
    return SimpleNamespace(**{key: getattr(sys.modules[name], f"{name}Logic")() for key, name in MODULES.items()})


@pytest.fixture
def reopened(logics, desktop, study):
    """The same, with the release's scene open and its preset in the user's folder."""
    import slicer

    presets = Path(slicer.app.slicerUserSettingsFilePath).parent / "GaussianDIR" / "presets"
    shutil.copytree("presets", presets, dirs_exist_ok=True)
    slicer.util.loadScene(str(study / "scene.mrb"), {})
    desktop.wait_until(lambda: True)
    yield logics
    shutil.rmtree(presets)
