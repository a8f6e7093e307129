import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from large_support import FIXED, MOVING, itk_truth, small_result, write_large_result
from stack_support import noise, write_ome_zarr

import gaussiandir
from gaussiandir import Cancelled, InputError
from gaussiandir.cluster import budget
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.atomic import whole_folder
from gaussiandir.io.images.image_files import read_image, read_segments, write_image
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.io.images.segments import Segment, content_with
from gaussiandir.io.points.point_files import read_points
from gaussiandir.io.result_members import write_record
from gaussiandir.results.large import streaming

CHANNEL = noise(MOVING.shape)
POINTS = FIXED.index_to_world(np.random.default_rng(1).uniform(0.3, 0.7, (9, 3)) * FIXED.shape)
LARGE = {"report.json", "field.ome.zarr", "warped.ome.zarr", "overlay.png", "difference.png", "preview"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    write_large_result(folder / "result")
    tifffile.imwrite(folder / "channel.tif", CHANNEL)
    truth = itk_truth()
    for role, points in (("fixed", POINTS), ("moving", [truth.TransformPoint(point) for point in POINTS])):
        np.savetxt(folder / f"{role}.csv", points, delimiter=",")
    return folder


@pytest.fixture
def here(original, tmp_path, monkeypatch):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def names(folder):
    return {entry.name for entry in folder.iterdir()}


def by_itk(array, interpolator, fill, transform=None):
    reference = image_of(Volume(np.zeros(FIXED.shape, np.uint8), FIXED))
    warped = sitk.Resample(image_of(Volume(array, MOVING)), reference, transform or itk_truth(), interpolator, fill)
    return volume_of(warped).array


def test_points_and_landmarks_need_no_memory(here, run, monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 0)
    for source, to in (("moving", "fixed"), ("fixed", "moving")):
        assert run(f"warp result {source}.csv --to {to} --out to_{to}.csv").status == 0
        np.testing.assert_allclose(*(read_points(f"{name}{to}.csv").coordinates for name in ("to_", "")), atol=1e-5)
    scores = json.loads(run("evaluate result --fixed-points fixed.csv --moving-points moving.csv --json").out)
    assert scores["landmark_error"]["max"] < 1e-5 < scores["landmark_error_before"]["mean"]


@pytest.mark.parametrize("out", ["out.ome.zarr", "out.nrrd"])
def test_another_channel_from_tiff(here, run, out, monkeypatch):
    monkeypatch.setattr(streaming, "_READ_WHOLE_BYTES", 0)
    before = names(here)
    assert "--voxel-size" in run(f"warp result channel.tif --out {out}").err
    done = run(f"warp result channel.tif --voxel-size 11,12,20 --out {out}")
    assert done.status == 0 and "WARNING" not in done.err
    warped = read_image(out, "output")
    assert warped.grid.matches(FIXED) and warped.array.dtype == np.uint16
    np.testing.assert_allclose(warped.array, by_itk(CHANNEL.astype(float), sitk.sitkLinear, 1), atol=0.52)
    assert names(here) == before | {out}


def test_ordinary_result_streams_too_and_notices_a_slip_in_the_voxel_size(here, run):
    small_result().save("small")
    write_ome_zarr("both.zarr", np.stack([CHANNEL * 0, CHANNEL]), "czyx", (20, 12, 11))
    assert run("warp small both.zarr#2 --fill 9 --out out.ome.zarr").status == 0
    expected = by_itk(CHANNEL.astype(float), sitk.sitkLinear, 9, small_result().transform)
    np.testing.assert_allclose(read_image("out.ome.zarr", "output").array, expected, atol=0.52)
    slip = run("warp small channel.tif --voxel-size 12,11,20 --out out.ome.zarr --overwrite")
    assert slip.status == 0 and "12,11,20 µm and not 11,12,20" in slip.err


@pytest.mark.parametrize(("dtype", "first"), [(np.uint32, 614454277), (np.uint64, 2**63 + 1)])
def test_labels_keep_their_ids_on_every_level_and_both_ways(here, run, dtype, first):
    blocks = (np.indices(MOVING.shape) // 16).sum(axis=0).astype(np.uint8) + 1
    write_image(Volume(blocks.astype(dtype) * 2 + dtype(first), MOVING), "labels.nrrd")
    assert run("warp result labels.nrrd --labels --out out.ome.zarr").status == 0
    small = by_itk(blocks, sitk.sitkNearestNeighbor, 0)
    expected = np.where(small, small.astype(dtype) * 2 + dtype(first), 0)
    assert np.count_nonzero(read_image("out.ome.zarr", "output").array != expected) <= 2
    assert np.isin(zarr.open_array("out.ome.zarr/1", mode="r")[:], expected).all()
    back = volume_of(gaussiandir.load("result").warp_labels("out.ome.zarr", to="moving")).array
    assert np.mean(back[back > 0] == read_image("labels.nrrd", "labels").array[back > 0]) > 0.93


def test_a_segmentation_s_layers_and_names_go_through_box_by_box(here, run):
    blocks = (np.indices(MOVING.shape) // 16).sum(axis=0).astype(np.uint8) % 2
    named = content_with([Segment("left", 1), Segment("right", 1, layer=1)])
    write_image(Volume(np.stack([blocks, 1 - blocks], -1), MOVING, named), "a.seg.nrrd")
    assert run("warp result a.seg.nrrd --out b.seg.nrrd").status == 0
    found = read_segments("b.seg.nrrd", "output")["right"].array
    assert np.count_nonzero(found != by_itk(1 - blocks, sitk.sitkNearestNeighbor, 0)) <= 2


def test_what_needs_the_whole_field_works_when_it_fits(here, run):
    result, truth = gaussiandir.load("result"), itk_truth()
    assert isinstance(result, gaussiandir.Result) and np.all(volume_of(result.warped).array == 7)
    np.testing.assert_allclose(result.transform.TransformPoint(POINTS[0]), truth.TransformPoint(POINTS[0]), atol=1e-6)
    assert run("export result --field field.nrrd").status == 0
    point = FIXED.index_to_world((9, 15, 70))
    vector = read_image("field.nrrd", "field", vectors=True).array[9, 15, 70]
    np.testing.assert_allclose(point + vector, truth.TransformPoint(point), atol=1e-6)
    result.save("copy")
    assert names(here / "copy") == LARGE
    np.testing.assert_array_equal(gaussiandir.load("copy").fixed_to_moving(POINTS), result.fixed_to_moving(POINTS))


def test_what_does_not_fit_is_refused_with_a_way_out(here, run, monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 1000)
    result, before = gaussiandir.load("result"), names(here)
    for attempt in (lambda: result.transform, lambda: result.warped, result.jacobian, result.displacement_field):
        with pytest.raises(InputError, match=r"needs about .* of memory.*preview"):
            attempt()
    assert "field.ome.zarr" in run("export result --field field.nrrd").err
    assert "NAME.ome.zarr" in run("warp result channel.tif --voxel-size 11,12,20 --out out.nrrd").err
    monkeypatch.setattr(budget.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "of disk" in run("warp result channel.tif --voxel-size 11,12,20 --out out.ome.zarr").err
    assert names(here) == before


def test_a_warp_that_is_stopped_before_any_work_leaves_nothing(here):
    before, stages = names(here), [""]
    watching = {"progress": lambda _, stage: stages.append(stage), "cancel": lambda: "Warping" in stages[-1]}
    with pytest.raises(Cancelled):
        gaussiandir.warp_file(gaussiandir.load("result"), "channel.tif", "new/a.zarr", voxel_size=10, **watching)
    assert names(here) == before


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("result/field.ome.zarr", "is also an input"),
        ("result/field.ome.zarr/0/x.zarr", "inside the input"),
        ("in.zarr", "is also an input"),
        ("theirs.zarr", "did not write it"),
    ],
)
def test_warp_replaces_only_its_own_output(here, run, out, message):
    for name in ("in.zarr", "theirs.zarr"):
        write_ome_zarr(name, CHANNEL[:2])
    assert message in run(f"warp result in.zarr#1 --overwrite --out {out}").err


def test_each_kind_of_result_replaces_each_other(here):
    folder = here / "result"
    (folder / "notes.txt").write_text("mine")
    (folder / ".unfinished").mkdir()
    with_picture = small_result(pictures={"overlay.png": lambda path: path.write_text("new")})
    with_picture.save(folder, overwrite=True)
    assert names(folder) == {"transform.h5", "report.json", "overlay.png", "notes.txt", ".unfinished"}
    gaussiandir.load(folder).save(here / "copy")
    assert (here / "copy/overlay.png").read_text() == "new"
    small_result().save(folder, overwrite=True)
    assert names(folder) == {"transform.h5", "report.json", "notes.txt", ".unfinished"}
    for _ in range(2):
        write_large_result(folder, overwrite=True)
        assert names(folder) == LARGE | {"notes.txt"}


def test_users_files_with_a_members_name_are_safe(here):
    small_result().save("small")
    (here / "small/overlay.png").write_text("mine")
    (here / "small/preview").mkdir()
    small_result().save("small", overwrite=True)
    with pytest.raises(InputError, match=r"overlay\.png is in the way"):
        write_large_result(here / "small", overwrite=True)
    assert (here / "small/overlay.png").read_text() == "mine" and (here / "small/preview").is_dir()
    for own in ("preview/figure.png", "warped.ome.zarr/labels"):
        (here / "result" / own).write_text("mine")
        with pytest.raises(InputError, match="would be lost"):
            small_result().save("result", overwrite=True)
        (here / "result" / own).unlink()
    from_preview = small_result()
    from_preview.report = from_preview.report | {"fixed": {"path": "result/preview/fixed.nii.gz"}}
    with pytest.raises(InputError, match="holds an input"):
        from_preview.save("result", overwrite=True)
    assert names(here / "result") == LARGE


def test_a_copy_stores_no_path_in_its_preview(here):
    stored = json.loads((here / "result/preview/report.json").read_text())
    stored["fixed"]["path"] = "/scans/Smithson/ct.tif"
    (here / "result/preview/report.json").write_text(json.dumps(stored))
    gaussiandir.load("result").save("shared")
    assert "Smithson" not in (here / "shared/preview/report.json").read_text()
    assert gaussiandir.load("shared/preview").report["fixed"]["path"] == stored["fixed"]["path"]


def test_other_output_replaces_its_own_pictures_and_spares_a_result(here):
    def write(folder, name):
        with whole_folder(folder, overwrite=True, owned=[name, "validation.json"]) as staging:
            (staging / name).write_text("other")
            write_record({"format_version": 1, "share_left": 0}, staging / "validation.json")

    write("scores", "overlay.png")
    write("scores", "overlay.png")
    write("result", "scores.json")
    with pytest.raises(InputError, match="in the way"):
        write("result", "overlay.png")
    assert names(here / "result") == LARGE | {"scores.json", "validation.json"}


def test_unfinished_or_damaged_results_do_not_load(here):
    (here / "killed/.unfinished").mkdir(parents=True)
    with pytest.raises(InputError, match=r"unfinished.*same volumes again to resume"):
        gaussiandir.load("killed")
    (here / "result/field.ome.zarr/0/0/0/0/1").unlink()
    with pytest.raises(InputError, match="lacks some of its voxels"):
        gaussiandir.load("result")
    shutil.rmtree("result/field.ome.zarr")
    with pytest.raises(InputError, match=r"field\.ome\.zarr does not exist"):
        gaussiandir.load("result")
