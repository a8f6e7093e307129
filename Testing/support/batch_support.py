"""What the tests of the batch module and of the extension's package share."""

import os
import re
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import SimpleITK as sitk

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "BatchModules" / "GaussianDIRCLI.py"
WORKER = ROOT / "BatchModules" / "DIRWorkflowsCLI.py"
RAS = np.array([-1, -1, 1])
QUICK_PARAMETERS = {"steps": 150, "coarseSteps": 60, "batchSize": 4096}
QUICK_FLAGS = [f"--{name}={value}" for name, value in QUICK_PARAMETERS.items()]


def add_volume(image, node_class="vtkMRMLScalarVolumeNode"):
    import slicer

    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    matrix[:3] *= RAS[:, None]
    return slicer.util.addVolumeFromArray(sitk.GetArrayFromImage(image), matrix, nodeClassName=node_class)


def python_without(folder, *packages):
    """An interpreter with this one's libraries, less GaussianDIR and those named."""
    venv.create(folder, symlinks=True)
    libraries = next(Path(folder).glob("lib/python*/site-packages"))
    hidden = re.compile("|".join(["gaussiandir", *packages]), re.IGNORECASE)
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not hidden.match(entry.name) and entry.suffix != ".pth":
            (libraries / entry.name).symlink_to(entry)
    return Path(folder, "bin", Path(sys.executable).name)


def clean_environment():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
