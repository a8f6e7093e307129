"""What the tests of the dense network's Slicer modules share. Boot the runtime first."""

import sys

import SimpleITK as sitk
import tifffile
from batch_support import ROOT
from panel_support import load_worker

from gaussiandir.commands.batch.dense import DENSE_BATCH, TRAINING_BATCH

MODULE = ROOT / "DenseDeformModule" / "DenseDeformModule.py"
REGISTER, TRAIN = (ROOT / "BatchModules" / f"{name}.py" for name in ("DenseDeformCLI", "DenseTrainCLI"))
QUICK_TRAINING = {"steps": 1, "patch": 24, "batch_size": 1, "prealign": "none"}
WORKERS = {REGISTER: DENSE_BATCH, TRAIN: TRAINING_BATCH}


def load_logic(application):
    load_worker(application)
    application.load_module(MODULE)
    logic = sys.modules[MODULE.stem].DenseDeformModuleLogic()
    logic.getParameterNode()
    return logic


def write_slices(image, folder):
    """As a microscope leaves them: one TIFF a slice, with no voxel size."""
    folder.mkdir()
    for number, plane in enumerate(sitk.GetArrayFromImage(image)):
        tifffile.imwrite(folder / f"z{number:03}.tif", plane.clip(0).astype("uint16"))
    return folder
