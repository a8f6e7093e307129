import json
import os
import shutil
import signal
import socket
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from dense_support import BentPair, mottled, random_network, saved
from support import files_naming, real_data

import gaussiandir
from gaussiandir.commands.shell import main
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.image_files import read_image
from gaussiandir.io.images.itk import image_of


@pytest.fixture(scope="module")
def pair():
    return BentPair()


@pytest.fixture(scope="module")
def alone(pair):
    return gaussiandir.register_dense(pair.fixed, pair.moving, prealign="none")


def through_itk(result, points):
    transform = result.transform
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def field_of(result):
    return sitk.GetArrayFromImage(result.displacement_field())


def test_the_network_alone_halves_the_error(pair, alone):
    assert alone.status == "ok"
    assert pair.share_left(through_itk(alone, pair.points)) < 0.5
    scores = alone.report["intensity"]
    assert scores["before"] == scores["prealigned"]
    assert scores["after"]["mutual_information"] > scores["before"]["mutual_information"]


def test_the_warped_image_and_the_scores_are_the_transform_s(pair, alone):
    warped = sitk.GetArrayFromImage(alone.warped)
    moving = sitk.Cast(pair.moving, sitk.sitkFloat32)
    expected = sitk.Resample(moving, pair.fixed, alone.transform, sitk.sitkLinear, float(pair.arrays[1].min()))
    assert np.mean(np.abs(warped - sitk.GetArrayFromImage(expected)) > 0.6) < 1e-4
    correlation = np.corrcoef(warped.ravel(), pair.arrays[0].ravel())[0, 1]
    assert alone.report["intensity"]["after"]["correlation"] == pytest.approx(correlation)


def test_the_network_follows_large_motion_over_a_pyramid_and_tiles_leave_no_seams(monkeypatch):
    monkeypatch.setattr("gaussiandir.dense.levels.SMALL_VOXELS", 60_000)
    pair = BentPair((40, 44, 160), bend=2.5, shift=(2, -3, 5))
    whole, tiled = (gaussiandir.register_dense(pair.fixed, pair.moving, model="dense", tile=tile) for tile in (160, 48))
    assert (whole.status, whole.report["network"]["passes"], tiled.report["network"]["tile"]) == ("ok", 3, [48, 48, 48])
    assert pair.share_left(through_itk(whole, pair.points)) < 0.05
    assert whole.report["network"]["kept_share"] > 0.3
    assert np.abs(field_of(whole) - field_of(tiled)).max() < 1e-3 * pair.grid.spacing.min()


def test_the_paper_s_pipeline(pair):
    shifted = BentPair(shift=(2, -3, 5))
    result = gaussiandir.register_dense(shifted.fixed, shifted.moving, prealign="affine", tiling="overlap", tile=48)
    assert shifted.share_left(through_itk(result, shifted.points)) < 0.1


@pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")
def test_even_a_wild_network_leaves_no_region_worse_and_no_fold(tmp_path):
    pair = BentPair((48, 48, 96))
    wild = saved(random_network(strength=0.085), tmp_path / "wild")
    result = gaussiandir.register_dense(pair.fixed, pair.moving, prealign="none", model=wild)
    assert 0 < result.report["network"]["kept_share"] < 0.9
    moving = sitk.Cast(pair.moving, sitk.sitkFloat32)
    warped = sitk.GetArrayFromImage(sitk.Resample(moving, pair.fixed, result.transform, sitk.sitkLinear, -1))
    for corner in np.ndindex(3, 3, 6):
        region = tuple(slice(16 * n, 16 * n + 16) for n in corner)
        fixed, before, after = (array[region] for array in (*pair.arrays, warped))
        before, after = (np.corrcoef(fixed[values >= 0], values[values >= 0])[0, 1] for values in (before, after))
        assert after > before - 0.002
    around = pair.grid.lattice((-20, -20, -20), 1, np.array(pair.grid.shape) + 40).points()
    moved = result.fixed_to_moving(around)
    assert np.min(np.linalg.det(np.stack(np.gradient(moved, axis=(0, 1, 2)), -1)) / np.linalg.det(pair.grid.axes)) > 0


def test_a_cancelled_job_is_no_result_and_resumes_to_the_same_one(tmp_path, pair, alone):
    stages = []
    options = {"prealign": "none", "progress": lambda _, stage: stages.append(stage)}
    with pytest.raises(gaussiandir.Cancelled):
        gaussiandir.register_dense(
            pair.fixed, pair.moving, tmp_path, cancel=lambda: "Warping the image" in stages, **options
        )
    with pytest.raises(gaussiandir.InputError, match="unfinished"):
        gaussiandir.load(tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gaussiandir.dense.network_refiner.seamless_flow", lambda *_: pytest.fail("a tile was redone"))
        gaussiandir.register_dense(pair.fixed, pair.moving, tmp_path, memory="3GiB", **options)
    np.testing.assert_allclose(field_of(gaussiandir.load(tmp_path)), field_of(alone), atol=1e-6)
    members = "difference.png overlay.png report.json transform.h5 warped.nii.gz"
    assert sorted(path.name for path in tmp_path.iterdir()) == members.split()


def test_slices_become_ome_zarr_that_its_library_reads_and_warp_uses(tmp_path, capsys):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    pair = BentPair((24, 40, 140), grid=Grid((24, 40, 140), np.eye(3)[::-1] * (0.01, 0.006, 0.005), np.zeros(3)))
    tifffile.imwrite(tmp_path / "fixed.tif", pair.arrays[0])
    (tmp_path / "moving").mkdir()
    for number, image in enumerate(pair.arrays[1]):
        tifffile.imwrite(tmp_path / "moving" / f"Z{number}.TIF", image)
    out, size = tmp_path / "result", ["--voxel-size", "5,6,10"]
    command = ["dense", "register", f"{tmp_path}/fixed.tif", f"{tmp_path}/moving", "--out", str(out)]
    assert main(command) == 2
    assert "--voxel-size" in capsys.readouterr().err
    assert main([*command, *size, "--prealign", "none", "--storage", "ome-zarr"]) == 0
    assert "Correlation" in capsys.readouterr().out
    assert json.loads((out / "report.json").read_text())["storage"] == "ome-zarr"
    assert pair.share_left(gaussiandir.load(out).fixed_to_moving(pair.points)) < 0.5
    assert pair.share_left(through_itk(gaussiandir.load(out / "preview"), pair.points)) < 0.5
    assert main(["warp", str(out), f"{tmp_path}/moving", *size, "--out", f"{tmp_path}/again.ome.zarr"]) == 0
    warped, again, field = (
        next(Reader(parse_url(path))()).data
        for path in (out / "warped.ome.zarr", tmp_path / "again.ome.zarr", out / "field.ome.zarr")
    )
    assert [level.shape for level in warped] == [(24, 40, 140), (24, 20, 70)] and field[0].shape[0] == 3
    np.testing.assert_allclose(warped[0], again[0], atol=1)

    (tmp_path / "moving" / "Z7.TIF").unlink()
    assert main([*command, *size, "--overwrite"]) == 2
    assert "missing" in capsys.readouterr().err
    assert gaussiandir.load(out).status == "ok"


def test_damaged_work_and_an_interrupted_publication_are_repeated(tmp_path, pair, alone, monkeypatch):
    monkeypatch.setattr("gaussiandir.dense.levels._HELD_VOXELS", 0)

    def run():
        return gaussiandir.register_dense(pair.fixed, pair.moving, tmp_path, prealign="none", storage="ome-zarr")

    def take_the_field_and_stop(staging, *_, **__):
        shutil.rmtree(staging / "field.ome.zarr")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gaussiandir.dense.finish.move_result", take_the_field_and_stop)
        run()
    residual = next(tmp_path.glob(".unfinished/residual-*/0/0/0/0"))
    residual.write_bytes(residual.read_bytes()[:200].ljust(residual.stat().st_size, b"\0"))
    for name in (".zarray", "0/0/0"):
        (tmp_path / ".unfinished/moving-0" / name).write_bytes(b"")
    np.testing.assert_allclose(run().fixed_to_moving(pair.points), alone.fixed_to_moving(pair.points), atol=1e-5)


@pytest.mark.parametrize("name", ["moving.nii", "moving.tif"])
def test_an_image_that_changed_under_its_old_size_and_date_discards_the_work(tmp_path, pair, name):
    def write(voxels):
        sitk.WriteImage(image_of(Volume(voxels, pair.grid)), moving) if name == "moving.nii" else tifffile.imwrite(
            moving, voxels
        )
        os.utime(moving, (1e9, 1e9))

    moving, stages = tmp_path / name, []
    fixed = pair.fixed if name == "moving.nii" else tmp_path / "fixed.tif"
    tifffile.imwrite(tmp_path / "fixed.tif", pair.arrays[0])
    run = partial(gaussiandir.register_dense, fixed, moving, tmp_path / "out", prealign="none", voxel_size=(25, 30, 40))
    write(pair.arrays[1])
    with pytest.raises(gaussiandir.Cancelled):
        run(progress=lambda _, stage: stages.append(stage), cancel=lambda: "Warping the image" in stages)
    write(pair.arrays[0])
    result = run()
    assert result.report["resumed_tasks"] == 0
    assert np.abs(field_of(result)).mean() < 0.1 * pair.grid.spacing.min()


@pytest.mark.slow
def test_another_model_in_the_same_folder_is_really_used(tmp_path, pair):
    dense, baseline = (
        field_of(
            gaussiandir.register_dense(pair.fixed, pair.moving, tmp_path, model=model, prealign="none", overwrite=True)
        )
        for model in ("dense", "voxelmorph")
    )
    assert np.abs(dense - baseline).max() > 0.05 * pair.grid.spacing.min()


@pytest.mark.parametrize(("storage", "reports"), [("files", [""]), ("ome-zarr", ["", "preview/"])])
def test_paths_are_stored_only_on_request_and_other_scans_are_told_apart(tmp_path, pair, storage, reports, capsys):
    (scans := tmp_path / "Ada Quill").mkdir()
    fixed, moving, out = str(scans / "fixed.nrrd"), str(scans / "moving.nrrd"), tmp_path / "out"
    sitk.WriteImage(pair.fixed, fixed), sitk.WriteImage(pair.moving, moving)
    command = ["dense", "register", fixed, moving, "--out", str(out), "--prealign=none", "--storage", storage]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gaussiandir.dense.register.versions", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        assert main(command) == 130
    assert f"kept in {out / '.unfinished'}" in capsys.readouterr().err and not files_naming("Quill", out)
    assert main(command) == 0
    assert not files_naming("Quill", out) and gaussiandir.load(out).report["moving"]["path"] == moving
    for folder in reports:
        record = gaussiandir.load(out / folder).facts.scan("fixed")
        assert [record.recognises(read_image(scan, "")) for scan in (fixed, moving)] == [True, False]
    assert main([*command, "--identifiers", "--overwrite"]) == 0
    assert files_naming("Quill", out) == {f"{folder}report.json" for folder in reports}


def test_beyond_the_moving_volume_is_its_lowest_value_and_not_an_average(pair, monkeypatch):
    monkeypatch.setattr("gaussiandir.dense.levels.SMALL_VOXELS", pair.arrays[0].size // 2)
    voxels = pair.arrays[1][:, :, :-8].astype(np.float32)
    voxels[5, 5, 5] = -40
    moving = image_of(Volume(voxels, pair.grid.lattice((0, 0, 0), 1, voxels.shape)))
    warped = sitk.GetArrayFromImage(gaussiandir.register_dense(pair.fixed, moving, prealign="none").warped)
    assert np.median(warped[:, :, -1]) == -40


def test_unrelated_tissue_fails(pair):
    other = image_of(Volume(mottled(pair.grid.shape, seed=5), pair.grid))
    with pytest.warns(gaussiandir.RegistrationWarning, match="agree poorly"):
        assert gaussiandir.register_dense(pair.fixed, other, prealign="none").status == "failed"


def test_bad_input_is_refused_and_leaves_nothing(tmp_path, pair, monkeypatch):
    def refused(message, fixed=pair.fixed, out=tmp_path / "out", **options):
        with pytest.raises(gaussiandir.InputError, match=message):
            gaussiandir.register_dense(fixed, pair.moving, out, **options)
        assert not list(tmp_path.iterdir())

    refused("blank", fixed=pair.fixed * 0)
    refused("at least 16", fixed=pair.fixed[:, :, :8])
    refused("Give `out`", out=None, storage="ome-zarr")
    refused("is not a file", model=tmp_path / "absent.safetensors")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr("gaussiandir.cluster.client.CONNECT_SECONDS", 0.3)
        refused("scheduler", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    usage = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    refused("of disk")


@pytest.mark.slow
def test_an_unseen_real_brain():
    scores = gaussiandir.validate_dense(real_data("mouse-mri/mouse13.nii.gz"), warp=2, prealign="none")
    assert scores["share_left"] < 0.5
    assert scores["jacobian"]["folded_percent"] == 0
