import struct
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk

GOOD = "register fixed.nii.gz moving.nii.gz --out out"


@pytest.fixture
def bad_files(workplace, pair):
    Path("cut.nii.gz").write_bytes(Path("moving.nii.gz").read_bytes()[:20_000])
    Path("text.nii").write_text("not an image" * 100)
    sitk.WriteImage(pair.fixed * 0, "blank.nii")
    header = bytearray(Path("blank.nii").read_bytes())
    struct.pack_into("<3h", header, 42, 30_000, 30_000, 30_000)
    Path("absurd.nii").write_bytes(header)
    sitk.WriteImage(pair.fixed[:, :, 18], "slice.nrrd")
    elsewhere = pair.fixed > 0
    elsewhere.SetOrigin((900, 0, 0))
    sitk.WriteImage(elsewhere, "elsewhere.nrrd")
    Path("short.csv").write_text("".join(Path("moving.csv").read_text().splitlines(keepends=True)[:50]))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.usefixtures("bad_files")
@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("register missing.nii moving.nii.gz --out out", "does not exist"),
        ("register fixed.nii.gz text.nii --out out", "text.nii"),
        ("register fixed.nii.gz cut.nii.gz --out out", "cut off"),
        ("register absurd.nii moving.nii.gz --out out", "30000"),
        ("register blank.nii moving.nii.gz --out out", "blank"),
        ("register fixed.nii.gz slice.nrrd --out out", "is 2D"),
        ("register fixed.nii.gz moving.nii.gz", "--out"),
        ("evaluate result --fixed-label a.nrrd", "Did you mean --fixed-labels? See `gaussiandir evaluate --help`"),
        ("register fixed.nii.gz result/warped.nii.gz --out result --overwrite", "also an input"),
        (f"{GOOD} --fixed-mask blank.nii", "mask is empty"),
        (f"{GOOD} --moving-mask elsewhere.nrrd", "covers 0 voxels"),
        (f"{GOOD} --preset lung", "Choose from: "),
        (f"{GOOD} --preset lung-ct", "No lungs"),
        (f"{GOOD} --steps -3", "from 1 to"),
        (f"{GOOD} --spacing 0.01", "finer than the voxels"),
        (f"{GOOD} --max-gaussians 20", "max_gaussians"),
        (f"{GOOD} --intensity-min 5000", "no contrast"),
        (f"{GOOD} --settings missing.toml", "cannot be read"),
        (f"{GOOD} --initial-transform fixed.csv", "ITK transform"),
        (f"{GOOD} --device cuda", "--device cpu"),
        ("evaluate result --fixed-points fixed.csv --moving-points short.csv --picture p.png", "49"),
        ("evaluate result --fixed-points fixed.csv", "Give both"),
        ("evaluate nowhere", "holds no result"),
        ("warp result slice.nrrd --out w.nrrd", "3D"),
        ("warp result moving.nii.gz --out moving.nii.gz --overwrite", "also an input"),
        ("warp result moving.nii.gz --out result/warped.nii.gz --overwrite", "also an input"),
        ("warp result moving.csv --labels --out w.csv", "does not apply"),
        ("warp result moving_labels.nrrd --fill -1 --out w.nrrd", "cannot hold"),
        ("export result", "--jacobian"),
        ("export result --field f.nrrd --jacobian j.doc", ".nii.gz"),
    ],
)
def test_one_message_a_failing_status_and_nothing_changed(run, command, words):
    if "cuda" in command and pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    before = contents()
    done = run(f"{command} --quiet" if command.startswith("register") else command)
    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)
    assert words in done.err
    assert contents() == before


def test_a_missing_extra_names_its_install_command(run, workplace, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert 'pip install ".[torch]"' in run(f"{GOOD} --backend torch").err


def test_running_out_of_memory_is_explained(run, workplace, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("gaussiandir.gaussian.engine.fit", exhausted)
    done = run(GOOD)
    assert (done.status, Path("out").exists()) == (2, False)
    assert "not enough memory" in done.err
