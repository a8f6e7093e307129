"""A warp into OME-Zarr that is stopped, resumed, and shared among workers."""

import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from cluster_support import users_cluster
from large_support import AFFINE, FIXED, MOVING, REPORT, itk_truth, small_result, write_large_result
from stack_support import noise, write_ome_zarr

import gaussiandir
from gaussiandir import Cancelled, InputError
from gaussiandir.commands.shell import main
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.images.image_files import write_image
from gaussiandir.io.images.itk import image_of
from gaussiandir.io.images.zarr_voxels import ZarrVoxels
from gaussiandir.results.large import streaming
from gaussiandir.results.large.resources import Resources
from gaussiandir.results.result import Result

IMAGE = noise(MOVING.shape)
MASK = ((np.indices(MOVING.shape) // 16).sum(axis=0) % 2 * 200).astype(IMAGE.dtype)
SIZE = 11, 12, 20
OUT, WORK = Path("out.ome.zarr"), Path(".out.ome.zarr.unfinished")
GIB = 2**30


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warp")
    field = write_large_result(folder / "large").mapping.whole().field
    Result(Transform(AFFINE, field), REPORT).save(folder / "ordinary")
    write_ome_zarr(folder / "two.zarr", np.stack([IMAGE, MASK]), "czyx", SIZE[::-1], chunks=(1, 32, 64, 64))
    tifffile.imwrite(folder / "two.tif", np.stack([IMAGE, MASK], 1), imagej=True, metadata={"axes": "ZCYX"})
    write_image(Volume(IMAGE, MOVING), folder / "image.nrrd")
    write_image(Volume(noise(FIXED.shape), FIXED), folder / "fixed.nrrd")
    return folder


@pytest.fixture(autouse=True)
def here(original, tmp_path, monkeypatch):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streaming, "_READ_WHOLE_BYTES", 0)  # So a TIFF is copied, as a large one is.


@pytest.fixture(scope="module")
def scheduler():
    with users_cluster(2) as cluster:
        yield cluster.scheduler_address


def warp(result="large", source="image.nrrd", out=OUT, **options):
    size = {"voxel_size": SIZE} if source.startswith("two.tif") else {}
    gaussiandir.warp_file(gaussiandir.load(result), source, out, **size, **options)


def stop_halfway(*arguments, **options):
    """After the first of the two tiles."""
    seen = [0]
    with pytest.raises(Cancelled) as stop:
        warp(*arguments, progress=lambda fraction, _: seen.append(fraction), cancel=lambda: seen[-1] > 0.5, **options)
    return stop.value


def stop_in_the_second_tile(monkeypatch, *arguments, **options):
    write = ZarrVoxels.__setitem__

    def fail(voxels, box, values):
        write(voxels, box, values + (box[2].start > 0))
        if box[2].start > 0:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        patch.setattr(ZarrVoxels, "__setitem__", fail)
        warp(*arguments, **options)
    return stop.value


def files(folder):
    return {file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def hidden():
    return [entry.name for entry in Path().glob(".*")]


@pytest.mark.parametrize("source", ["image.nrrd", "two.zarr", "two.tif"])
def test_the_same_command_goes_on_from_the_finished_chunks(monkeypatch, capsys, source):
    warp("large", source, "whole.zarr")
    stop = stop_in_the_second_tile(monkeypatch, "large", source)
    assert WORK.name in stop.__notes__[0] and not OUT.exists()
    first = next((WORK / "levels/0").glob("0/0/0" if source == "image.nrrd" else "0/0/0/0"))
    chunk, written = OUT / first.relative_to(WORK / "levels"), first.stat().st_mtime_ns
    size = ["--voxel-size=11,12,20"] * (source == "two.tif")
    assert main(["warp", "large", source, "--out", str(OUT), *size]) == 0
    said = capsys.readouterr()
    assert "It was resumed" in said.out and "Resuming" in said.err
    assert chunk.stat().st_mtime_ns == written
    assert files(OUT) == files("whole.zarr") and hidden() == []


def change_the_image():
    write_image(Volume(IMAGE + 1, MOVING), "image.nrrd")


def change_a_chunk():
    [(_, level)] = zarr.open_group("two.zarr", mode="r+").arrays()
    level[0, 15] += 50


def change_the_field():
    zarr.open_array("large/field.ome.zarr/0", mode="r+")[0, 10:20] += 0.02


def change_the_ordinary_field():
    transform = gaussiandir.load("ordinary").mapping.transform
    bent = Volume(transform.field.array / 2, transform.field.grid)
    Result(Transform(transform.affine, bent), REPORT).save("ordinary", overwrite=True)


@pytest.mark.parametrize(
    ("first", "change", "second"),
    [
        ({}, change_the_image, {}),
        ({"source": "two.zarr"}, change_a_chunk, {}),
        ({"source": "two.zarr#1"}, None, {"source": "two.zarr#2"}),
        ({}, change_the_field, {}),
        ({"result": "ordinary"}, change_the_ordinary_field, {}),
        ({}, None, {"content": "labels"}),
        ({"fill": 3}, None, {"fill": 4}),
        ({"reference": "fixed.nrrd"}, None, {"to": "moving"}),
    ],
)
def test_other_inputs_or_options_discard_the_work(first, change, second):
    stop_halfway(**first)
    assert WORK.exists()
    if change:
        change()
    stages = []
    warp(**first | second, progress=lambda _, stage: stages.append(stage))
    warp(**first | second, out="afresh.zarr")
    assert files(OUT) == files("afresh.zarr") and not any("Resuming" in stage for stage in stages)


@pytest.mark.parametrize(
    ("result", "source", "to"),
    [("large", "two.tif", "fixed"), ("ordinary", "two.zarr", "fixed"), ("large", "fixed.nrrd", "moving")],
)
def test_a_cluster_finishes_what_this_process_began_with_the_same_bytes(scheduler, result, source, to):
    warp(result, source, "alone.zarr", to=to)
    stop_halfway(result, source, to=to)
    warp(result, source, to=to, scheduler=scheduler)
    assert files(OUT) == files("alone.zarr") and hidden() == []


def test_a_local_worker_warps_as_itk_does(monkeypatch):
    monkeypatch.setattr(streaming, "box_sampler", None)  # Only in this process.
    assert main(["warp", "ordinary", "image.nrrd", f"--out={OUT}", "--workers=1", "--threads=1", "--fill=9"]) == 0
    reference = image_of(Volume(np.zeros(FIXED.shape), FIXED))
    true = sitk.Resample(image_of(Volume(IMAGE.astype(float), MOVING)), reference, itk_truth(), sitk.sitkLinear, 9)
    np.testing.assert_allclose(zarr.open_array(OUT / "0")[:], sitk.GetArrayFromImage(true), atol=0.52)


def test_unfinished_work_is_private_is_no_image_and_leaves_the_old_output(run):
    warp(fill=1)
    before = files(OUT)
    stop_halfway(overwrite=True)
    assert files(OUT) == before
    assert sys.platform == "win32" or stat.S_IMODE(WORK.stat().st_mode) == 0o700
    assert run(f"warp large {WORK}/levels --out again.nrrd").status == 2
    warp(fill=2, overwrite=True)
    assert files(OUT) != before and OUT.stat().st_mode == Path("two.zarr").stat().st_mode


def test_a_users_file_among_the_work_is_never_deleted():
    stop_halfway()
    (WORK / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt would be lost"):
        warp()
    assert (WORK / "notes.txt").read_text() == "mine"


def test_a_second_warp_to_the_same_output_is_refused():
    def meanwhile(fraction, _):
        if fraction == 0.9:
            with pytest.raises(InputError, match="Another job") as refusal:
                warp(fill=5)
            refused.append(refusal)

    refused = []
    warp(progress=meanwhile)
    warp(out="alone.zarr")
    assert refused and files(OUT) == files("alone.zarr")


def test_workers_are_started_only_where_they_help_and_fit():
    def count(memory, cores=16, voxels=10**10, tiles=5000, held=0, **chosen):
        return Resources(memory, **chosen).local_workers(cores, voxels, tiles, held)

    assert count(64 * GIB) == 16 and count(64 * GIB, tiles=3) == 3
    assert 16 > count(4 * GIB) > count(4 * GIB, held=GIB) > 1
    assert count(GIB) == count(4 * GIB, cores=1) == count(4 * GIB, voxels=10**7) == count(4 * GIB, held=5 * GIB) == 0
    assert count(4 * GIB, voxels=10**7, workers=2) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out a.zarr --memory 100MB", "too little"),
        ("--out a.zarr --memory 1GiB --workers 2", "fewer workers"),
        ("--out a.zarr --workers many", "workers cannot be"),
        ("--out a.nrrd --threads 0", "threads cannot be"),
        ("--out a.zarr --tls-cert cert.pem", "Give its --scheduler"),
        ("--out a.nrrd --workers 2", "--workers applies only to OME-Zarr"),
    ],
)
def test_resources_that_cannot_work_are_refused(run, flags, message):
    small_result().save("linear")
    assert message in run(f"warp linear image.nrrd {flags}").err
    assert hidden() == []
