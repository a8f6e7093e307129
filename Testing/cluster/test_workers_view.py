"""Workers that see other files than the caller does."""

import shutil
import sys
from functools import partial

import pytest
import SimpleITK as sitk
import tifffile
from cluster_support import TwoMachines
from cohort_support import HEADER, Study, did, known_pair, row, statuses, write_pair
from dense_support import BentPair, random_network, saved
from stack_support import noise, write_ome_zarr

import gaussiandir
from gaussiandir import InputError
from gaussiandir.cluster.job import open_job
from gaussiandir.cluster.workers import Scheduler, Workers, open_workers
from gaussiandir.dense.inputs import open_volume
from gaussiandir.geometry.blocks import boxes
from gaussiandir.progress import Progress

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a link through /proc stands for a mount")

VOXELS = noise((32, 20, 24))
VOXELS[16:24] = 0  # Zarr leaves such chunks out.
SLABS = boxes(VOXELS.shape, (8, 20, 24))
SUMS = [int(VOXELS[slab].sum()) for slab in SLABS]


def write_slices(folder, voxels):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(voxels):
        tifffile.imwrite(folder / f"z{number}.tif", image)


WRITERS = {
    "raw.zarr": partial(write_ome_zarr, chunks=(8, 16, 16), compressors=None),
    "sharded.zarr": partial(write_ome_zarr, version="0.5", chunks=(4, 8, 8), shards=(8, 16, 16)),
    "stack.tif": tifffile.imwrite,
    "slices": write_slices,
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with TwoMachines(tmp_path_factory.mktemp("machines")).running() as machines:
        yield machines


@pytest.fixture
def machines(running):
    for place in (running.here, running.there):
        place.unlink() if place.is_symlink() else shutil.rmtree(place, ignore_errors=True)
    running.here.mkdir()
    return running


def sums(machines, name, out, after_each=lambda fraction: None, workers=None):
    volume = open_volume(machines.disk / name, "fixed image", (4, 5, 10), 2**30)
    remote = open_workers(scheduler=Scheduler(machines.address), count=0, threads=1, memory=2**62)
    with remote as pool, open_job(out, {}, workers or pool, [volume.voxels]) as job:
        progress = Progress(lambda fraction, _: after_each(fraction))
        return job.run("sums", lambda slab: int(volume.read(slab).array.sum()), SLABS, progress)


@pytest.mark.parametrize("name", WRITERS)
def test_a_worker_must_read_the_callers_voxels(machines, tmp_path, name):
    WRITERS[name](machines.here / name, VOXELS)
    with pytest.raises(InputError, match=r"worker .* cannot read the fixed image"):
        sums(machines, name, tmp_path)
    machines.there.mkdir()
    other = VOXELS.copy()
    other[-1, 3, 4] += 1
    WRITERS[name](machines.there / name, other)
    with pytest.raises(InputError, match=r"worker .* has other files"):
        sums(machines, name, tmp_path)
    WRITERS[name](machines.there / name, VOXELS)  # A true copy, of another date.
    assert sums(machines, name, tmp_path) == SUMS


@pytest.mark.parametrize("name", ["raw.zarr", "slices"])
def test_a_disk_that_is_lost_midway_spoils_no_finished_task(machines, tmp_path, name):
    WRITERS[name](machines.here / name, VOXELS)
    machines.there.symlink_to(machines.here)
    with pytest.raises(InputError, match="worker"):
        sums(machines, name, tmp_path, lambda fraction: fraction and machines.there.unlink(missing_ok=True))
    machines.there.symlink_to(machines.here)
    assert sums(machines, name, tmp_path) == SUMS


@pytest.mark.parametrize("workers", [None, Workers()], ids=["on a worker", "in this process"])
def test_an_input_that_changes_midway_is_refused(machines, tmp_path, workers):
    write = partial(WRITERS["raw.zarr"], machines.here / "raw.zarr")
    write(VOXELS)
    machines.there.symlink_to(machines.here)
    with pytest.raises(InputError, match=r"fixed image .* has changed"):
        sums(machines, "raw.zarr", tmp_path, lambda fraction: fraction and write(VOXELS + 1), workers)


def test_a_worker_that_loses_the_output_is_refused(machines):
    machines.there.symlink_to(machines.here)
    (machines.here / "out").mkdir()
    with open_workers(scheduler=Scheduler(machines.address), count=0, threads=1, memory=1) as workers:
        workers.share(machines.disk / "out")
        assert list(workers.as_completed(abs, [-1], Progress())) == [(0, 1)]
        with pytest.raises(InputError, match=r"worker .* cannot see or write"):
            list(workers.as_completed(lambda link: link.unlink(), [machines.there], Progress()))


def test_dense_register_refuses_a_worker_without_its_inputs(machines, tmp_path):
    for name, voxels in zip("fm", BentPair((24, 32, 40)).arrays, strict=True):
        write_ome_zarr(machines.here / f"{name}.zarr", voxels, chunks=(16, 16, 16))
    sources = machines.disk / "f.zarr", machines.disk / "m.zarr"
    with pytest.raises(InputError, match=r"worker .* cannot read the fixed image"):
        gaussiandir.register_dense(*sources, tmp_path, prealign="none", scheduler=machines.address)
    assert not (tmp_path / "report.json").exists()


@pytest.fixture
def study(machines, tmp_path):
    study = Study(machines.disk).lists(row("a") + ",mask.nrrd", header=HEADER + ",fixed_mask")
    sitk.WriteImage(known_pair("a").fixed > -1e9, machines.here / "mask.nrrd")
    shutil.copytree(machines.here, machines.there)
    study.out = tmp_path / "out"
    study.run = partial(study.run, workers=None, scheduler=machines.address)
    return study


@pytest.mark.parametrize("name", ["a_moving.nrrd", "mask.nrrd", "a_fixed.csv"])
def test_a_cohort_refuses_a_worker_that_lacks_a_file(machines, study, name):
    (machines.there / name).unlink()
    with pytest.raises(InputError, match=r"worker .* files of line 2"):
        study.run()
    assert not (study.out / "a").exists()


def test_a_cohort_refuses_other_scans_under_the_same_names_and_takes_true_copies(machines, study):
    write_pair(machines.there, "a", like="c")
    with pytest.raises(InputError, match="worker"):
        study.run()
    write_pair(machines.there, "a")
    assert did(study.run()) == {"registered": 1} and study.error("a") < 1
    assert statuses(study.lists("a,typo.nrrd,a_moving.nrrd").run()) == ["error"]  # No worker is to blame for that.


@pytest.mark.parametrize("other", [None, 0.2])
def test_a_cohort_refuses_a_worker_without_its_model(machines, study, other):
    saved(random_network(strength=0.1), machines.here / "model")
    if other:
        saved(random_network(strength=other), machines.there / "model")
    with pytest.raises(InputError, match=r"worker .* cannot read the model"):
        gaussiandir.run_cohort(
            study.manifest, study.out, method="dense", model=machines.disk / "model", scheduler=machines.address
        )
