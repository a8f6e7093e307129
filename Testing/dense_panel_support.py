"""What the tests of the dense network's Slicer modules share. Boot the runtime first."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout

import qt
import SimpleITK as sitk
import tifffile
from batch_support import ROOT
from panel_support import substitute_worker

from gaussiandir.cli import batch_dense, batch_dense_train

MODULE = ROOT / "DenseDeformModule" / "DenseDeformModule.py"
REGISTER, TRAIN = (ROOT / "BatchModules" / f"{name}.py" for name in ("DenseDeformCLI", "DenseTrainCLI"))
QUICK_TRAINING = {"steps": 1, "patch": 24, "batch_size": 1, "prealign": "none"}
_RELAY = """
import json, pathlib
question, answer = pathlib.Path(__file__ + ".question"), pathlib.Path(__file__ + ".answer")
question.with_suffix(".new").write_text(json.dumps(sys.argv[1:]))
question.with_suffix(".new").rename(question)
while not answer.exists():
    time.sleep(0.01)
status, out, err = json.loads(answer.read_text())
answer.unlink()
print(out, flush=True)
print(err, end="", file=sys.stderr)
sys.exit(status)
"""


class Relay:
    """The real batch modules behind Slicer's real CLI logic, but in this process, so that torch loads only once."""

    def __init__(self, application, folder):
        self._mains = {}
        for script, module in (REGISTER, batch_dense), (TRAIN, batch_dense_train):
            application.load_cli(worker := substitute_worker(folder, _RELAY, script))
            self._mains[worker] = module.main
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._answer)
        self._timer.start(10)

    def close(self):
        self._timer.stop()

    def _answer(self):
        for worker, main in self._mains.items():
            if (question := worker.with_suffix(".py.question")).exists():
                arguments, out, err = json.loads(question.read_text()), io.StringIO(), io.StringIO()
                question.unlink()
                status = 1
                try:
                    with redirect_stdout(out), redirect_stderr(err):
                        status = main([*arguments, "--threads=1"])  # On so few voxels, more only spin.
                finally:
                    question.write_text(json.dumps([status, out.getvalue(), err.getvalue()]))
                    question.rename(worker.with_suffix(".py.answer"))


def load_logic(application):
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
