"""Slicer is imported inside the fixtures, because it boots only once a test file is collected."""

import pytest
import SimpleITK as sitk
from batch_support import QUICK_FLAGS
from slicer_runtime.fixtures import *  # noqa: F403

from gaussiandir.cli import batch

OUTPUT_FILES = {
    "outputTransform": "transform.h5",
    "outputVolume": "warped.nrrd",
    "outputJacobian": "jacobian.nrrd",
    "outputMagnitude": "magnitude.nrrd",
    "outputReport": "report.json",
    "outputGaussians": "gaussians.npz",
}
REPLAY = """
import shutil
for flag, path in zip(sys.argv, sys.argv[1:]):
    if flag in {recordings!r}:
        shutil.copy({recordings!r}[flag], path)
"""


@pytest.fixture(scope="session")
def replaying_worker(pair, tmp_path_factory):
    """Hands back one real registration of `pair`, for the tests that are about what happens to a result."""
    from panel_support import substitute_worker

    folder = tmp_path_factory.mktemp("recording")
    images = [str(folder / name) for name in ("fixed.nrrd", "moving.nrrd")]
    for image, path in zip((pair.fixed, pair.moving), images, strict=True):
        sitk.WriteImage(image, path)
    recordings = {f"--{name}": str(folder / file) for name, file in OUTPUT_FILES.items()}
    assert batch.main([*images, *QUICK_FLAGS, *(f"{flag}={path}" for flag, path in recordings.items())]) == 0
    return substitute_worker(folder, REPLAY.format(recordings=recordings))


@pytest.fixture
def stalling_worker(tmp_path):
    """Never ends by itself. It leaves its process number in the file `pid`."""
    from panel_support import substitute_worker

    code = f"""
with open({str(tmp_path / "pid")!r}, "w") as file:
    file.write(str(os.getpid()))
print("Stage: Thinking\\n<filter-progress>0.4</filter-progress>", flush=True)
time.sleep(3600)
"""
    return substitute_worker(tmp_path, code)
