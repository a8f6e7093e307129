"""Slicer is imported inside the fixtures, because it boots only once a test file is collected."""

import pytest
import SimpleITK as sitk
from batch_support import QUICK_FLAGS, WORKER
from slicer_runtime.fixtures import *  # noqa: F403

from gaussiandir.commands.batch.gaussian import GAUSSIAN_BATCH

OUTPUT_FILES = {
    "output_transform": "transform.h5",
    "output_volume": "warped.nrrd",
    "output_jacobian": "jacobian.nrrd",
    "output_magnitude": "magnitude.nrrd",
    "output_report": "report.json",
    "output_gaussians": "gaussians.npz",
}
REPLAY = """
import runpy, shutil
if job["job"] != "GaussianDIRCLI":
    sys.path.insert(0, {modules!r})
    runpy.run_module("DIRWorkflowsCLI", run_name="__main__")
for keyword in job["arguments"].keys() & {recordings!r}:
    shutil.copy({recordings!r}[keyword], job["arguments"][keyword])
(folder / "answer.json").write_text('{{"returned": {{}}}}')
"""


@pytest.fixture(scope="session")
def replaying_worker(pair, tmp_path_factory):
    """Hands back one real registration of `pair`, for the tests that are about what happens to a result."""
    from panel_support import substitute_worker

    folder = tmp_path_factory.mktemp("recording")
    images = [str(folder / name) for name in ("fixed.nrrd", "moving.nrrd")]
    for image, path in zip((pair.fixed, pair.moving), images, strict=True):
        sitk.WriteImage(image, path)
    recordings = {name: str(folder / file) for name, file in OUTPUT_FILES.items()}
    flags = (f"--{GAUSSIAN_BATCH.options[name].parameter}={path}" for name, path in recordings.items())
    assert GAUSSIAN_BATCH.main([*images, *QUICK_FLAGS, *flags]) == 0
    return substitute_worker(folder, REPLAY.format(recordings=recordings, modules=str(WORKER.parent)))


@pytest.fixture
def logic(windowless, replaying_worker):
    from panel_support import load_logic

    return load_logic(windowless, replaying_worker)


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
