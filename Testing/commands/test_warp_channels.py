"""Every volume of a 4D file and every channel of a stack, against ITK's resampling of each alone."""

import sys
import tracemalloc
from itertools import pairwise
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from foreign_support import in_turn, spline, written
from ome_zarr_models.v04.image import Image
from stack_support import write_ome_zarr
from support import oblique_grid
from synthetic import rigid, texture

import gaussiandir
from gaussiandir import extras
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.grid_record import describe_grid
from gaussiandir.io.images.itk import image_of
from gaussiandir.results import medium
from gaussiandir.results.result import Result

GRID = oblique_grid()
STACK = Grid((12, 26, 30), np.diag([1.0, 1.5, 2.5])[:, ::-1], np.zeros(3))
SCALE = 2500, 1500, 1000


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(grid):
        scans = dict.fromkeys(("fixed", "moving"), describe_grid(grid))
        motion = Transform.linear(rigid((4, -6, 12), (1, 2, -1), grid.centre), grid)
        Result(motion, {"format_version": 1, "status": "ok", "warnings": [], **scans}).save("result")
        return gaussiandir.load("result")

    return save


def volumes(grid, count, dtype=np.float32):
    return np.stack([texture(grid.points() - grid.centre, n).clip(0) + 50 * n for n in range(count)]).astype(dtype)


def alone(frames, grid, result, how=sitk.sitkLinear):
    images = [(image_of(Volume(frame.astype(float), grid)), float(frame.min())) for frame in frames]
    return np.stack([sitk.GetArrayFromImage(sitk.Resample(each, result.transform, how, low)) for each, low in images])


def write_4d(frames, name):
    sitk.WriteImage(sitk.JoinSeries([image_of(Volume(frame, GRID)) for frame in frames], 4.0, 0.72), name)


@pytest.mark.parametrize("out", ["b.nii.gz", "b.nrrd", "b.mha"])
@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
def test_each_volume_is_warped_as_it_would_be_alone(saved, run, name, out):
    result, frames = saved(GRID), volumes(GRID, 3)
    write_4d(frames, name)
    assert run(f"warp result {name} --out {out}").status == 0
    for warped in (sitk.ReadImage(out), result.warp_image(name), result.warp_image(sitk.ReadImage(name))):
        np.testing.assert_allclose(sitk.GetArrayFromImage(warped), alone(frames, GRID, result), atol=0.05)
        np.testing.assert_allclose(warped.GetSpacing(), (*GRID.spacing[::-1], 0.72), rtol=1e-5)
        np.testing.assert_allclose(warped.GetOrigin()[:3], GRID.origin, atol=1e-3)


def test_a_nifti_keeps_its_time_through_every_format(saved, run):
    saved(GRID)
    write_4d(volumes(GRID, 3, np.int16), "a.nii")
    image = nibabel.load("a.nii", mmap=False)
    image.header.set_xyzt_units("mm", "msec")
    image.header["pixdim"][4], image.header["toffset"] = 720, 360
    image.to_filename("0.nii.gz")
    names = ["0.nii.gz", "1.nrrd", "2.seq.nrrd", "3.ome.zarr", "4.nii"]
    for name, out in pairwise(names):
        assert run(f"warp result {name} --out {out}").status == 0
    header = nibabel.load("4.nii").header
    assert (header.get_data_shape(), header.get_data_dtype()) == ((*GRID.shape[::-1], 3), np.int16)
    assert (header.get_zooms()[3], header["toffset"], header.get_xyzt_units()) == (720, 360, ("mm", "msec"))


def test_a_nrrd_s_time_may_be_an_axis_without_a_direction(saved):
    result, frames = saved(STACK), volumes(STACK, 3)
    header = (
        "NRRD0004\ntype: float\ndimension: 4\nspace: LPS\nsizes: 30 26 12 3\nkinds: space space space time\n"
        "space directions: (1,0,0) (0,1.5,0) (0,0,2.5) none\nspacings: nan nan nan 2\nspace origin: (0,0,0)\n"
        "endian: little\nencoding: raw\n\n"
    )
    Path("a.nrrd").write_bytes(header.encode() + frames.tobytes())
    warped = result.warp_image("a.nrrd")
    np.testing.assert_allclose(sitk.GetArrayFromImage(warped), alone(frames, STACK, result), atol=0.05)
    assert warped.GetSpacing()[3] == 2


def test_a_movie_of_one_slice_goes_through_a_2d_result(saved, run):
    flat = Grid((1, 26, 30), np.diag([1.0, 1.5, 1])[:, ::-1], np.zeros(3), 2)
    report = {"format_version": 1, "status": "ok", "warnings": []} | dict.fromkeys(
        ("fixed", "moving"), describe_grid(flat)
    )
    Result(Transform.linear(rigid(shift=(2, 0, 0)), flat), report).save("result")
    frames = volumes(flat, 3)
    nibabel.Nifti1Image(frames.T, np.diag([-1, -1.5, 8, 1])).to_filename("a.nii")
    Path("a.bvec").touch()
    assert "gradient directions" in run("warp result a.nii --out b.nii").err
    np.testing.assert_allclose(nibabel.load("b.nii").get_fdata().T[..., :-2], frames[..., 2:], atol=0.01)


def test_moving_labels_are_not_blended(saved, run):
    result, points = saved(GRID), GRID.points() - GRID.centre
    frames = np.stack([9 * (np.linalg.norm(points - n / 3, axis=-1) < 6 + n / 4) for n in range(24)]).astype(np.uint8)
    write_4d(frames, "a.nii.gz")
    assert "label map" in run("warp result a.nii.gz --out b.nii.gz").out
    found = sitk.GetArrayFromImage(sitk.ReadImage("b.nii.gz"))
    np.testing.assert_array_equal(found, alone(frames, GRID, result, sitk.sitkNearestNeighbor))


def test_a_4d_file_is_refused_where_it_does_not_fit(saved, run, monkeypatch):
    saved(GRID)
    write_4d(volumes(GRID, 3), "a.nii")
    assert "Save one 3D volume" in run("register a.nii a.nii --out other").err
    assert "fourth axis" in run("warp result a.nii --content vectors --out b.nii").err
    Path("cut.nii").write_bytes(Path("a.nii").read_bytes()[:-999])
    assert "cut off" in run("warp result cut.nii --out b.nii").err
    monkeypatch.setattr(medium, "MAX_SEQUENCE_VOXELS", 1000)
    assert "NAME.ome.zarr" in run("warp result a.nii --out b.nii").err
    assert not Path("b.nii").exists()


def test_a_long_series_needs_the_memory_of_its_input_and_output(saved, run):
    saved(GRID)
    write_4d(frames := volumes(GRID, 1, np.int16).repeat(1100, axis=0), "a.nii")
    write_4d(frames[:2], "short.nii")
    assert run("warp result short.nii --out loaded.nii").status == 0
    tracemalloc.start()
    assert run("warp result a.nii --out b.nii").status == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.2 * frames.nbytes


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_channels_and_time_points_keep_their_names_colours_and_windows(saved, run, version):
    result, frames = saved(STACK), volumes(STACK, 6, np.uint16)
    window = {"min": 0, "max": 4095, "start": 12, "end": 900}
    shown = [{"label": name, "color": "00FF0" + str(n), "window": window} for n, name in enumerate(["a", "cFos", "c"])]
    stored, omero = frames.reshape(2, 3, *STACK.shape), {"omero": {"channels": shown}}
    write_ome_zarr("a.ome.zarr", stored, "tczyx", SCALE, version=version, attributes=omero)
    assert run("warp result a.ome.zarr --reference a.ome.zarr --out b.ome.zarr").status == 0
    group, expected = zarr.open_group("b.ome.zarr", mode="r"), alone(frames, STACK, result).reshape(stored.shape)
    np.testing.assert_allclose(group["0"][:], expected, atol=0.51)
    assert [axis.name for axis in Image.from_zarr(group).attributes.multiscales[0].axes] == list("tczyx")
    assert group.attrs["omero"]["channels"] == [each | {"active": True} for each in shown]

    assert run("warp result a.ome.zarr#cFos --out one.nii").status == 0
    np.testing.assert_allclose(sitk.GetArrayFromImage(sitk.ReadImage("one.nii")), expected[:, 1], atol=0.51)
    np.testing.assert_allclose(sitk.GetArrayFromImage(result.warp_image("a.ome.zarr#3@2")), expected[1, 2], atol=0.51)
    assert "only OME-Zarr" in run("warp result a.ome.zarr --out all.nii").err
    assert "#1@1" in run("register a.ome.zarr#1 a.ome.zarr#1 --out other").err


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_a_tiff_s_channels_are_carried_and_a_mask_among_them_is_not_blended(saved, run, kind):
    result, frames = saved(STACK), volumes(STACK, 2, np.uint16)
    frames[1] = 200 * (np.linalg.norm(STACK.points() - STACK.centre, axis=-1) < 9)
    ramps = [np.outer(colour, np.arange(256)).astype(np.uint8) for colour in ((1, 0, 0), (0, 1, 1))]
    notes = {
        "ome": {"Channel": {"Name": ["auto", "mask"], "Color": [-16776961, 16777215]}},
        "imagej": {"Labels": ["auto", "mask"] * STACK.shape[0], "LUTs": ramps, "Ranges": (5, 600, 0, 1)},
    }[kind]
    tifffile.imwrite("a.tif", frames.swapaxes(0, 1), metadata={"axes": "ZCYX"} | notes, **{kind: True})
    assert "only channel 2" in run("warp result a.tif --voxel-size 1000,1500,2500 --out b.ome.zarr").out
    group = zarr.open_group("b.ome.zarr", mode="r")
    np.testing.assert_allclose(group["0"][0], alone(frames, STACK, result)[0], atol=0.51)
    np.testing.assert_array_equal(group["0"][1], alone(frames, STACK, result, sitk.sitkNearestNeighbor)[1])
    shown = Image.from_zarr(group).attributes.omero.channels
    assert [(each.label, each.color) for each in shown] == [("auto", "FF0000"), ("mask", "00FFFF")]
    assert kind == "ome" or (shown[0].window.start, shown[0].window.end) == (5, 600)
    assert run("warp result b.ome.zarr --out c.nrrd").status == 0
    assert sitk.ReadImage("c.nrrd").GetNumberOfComponentsPerPixel() == 2


@pytest.mark.parametrize("name", ["a.mgz", "a.img", "pair.hdr"])
def test_four_dimensions_in_the_brain_formats(saved, run, name):
    result, frames = saved(GRID), volumes(GRID, 3)
    write_4d(frames, "a.nii")
    source = nibabel.load("a.nii")
    kind = {"a.mgz": nibabel.MGHImage, "a.img": nibabel.Spm2AnalyzeImage, "pair.hdr": nibabel.Nifti1Pair}[name]
    image = kind(source.get_fdata(dtype=np.float32), source.affine)
    image.header.set_zooms((*source.header.get_zooms()[:3], 720))
    image.to_filename(name)
    for out in ("b.nii.gz", "b.mgz")[: 1 + (name == "a.mgz")]:
        assert run(f"warp result {name} --out {out}").status == 0
        warped = nibabel.load(out)
        np.testing.assert_allclose(warped.get_fdata().T, alone(frames, GRID, result), atol=0.05)
        assert warped.header.get_zooms()[3] == 720


def test_a_hyperstack_with_channels_and_time_points(saved, run):
    result, frames = saved(STACK), volumes(STACK, 6)
    notes = {"axes": "TZCYX", "finterval": 30, "tunit": "sec"}
    tifffile.imwrite("a.tif", frames.reshape(3, 2, *STACK.shape).swapaxes(1, 2), imagej=True, metadata=notes)
    true, size = alone(frames, STACK, result), "--voxel-size 1000,1500,2500"
    assert run(f"warp result a.tif {size} --out b.ome.zarr").status == 0
    np.testing.assert_allclose(zarr.open("b.ome.zarr")["0"][:].reshape(true.shape), true, atol=0.05)
    assert "only OME-Zarr" in run(f"warp result a.tif {size} --out b.nii").err
    assert run(f"warp result a.tif#2 {size} --out b.nii").status == 0
    warped = nibabel.load("b.nii")
    np.testing.assert_allclose(warped.get_fdata().T, true[1::2], atol=0.05)
    assert (warped.header.get_zooms()[3], warped.header.get_xyzt_units()[1]) == (30, "sec")
    one = result.warp_image("a.tif#2@3", voxel_size=SCALE[::-1])
    np.testing.assert_allclose(sitk.GetArrayFromImage(one), true[5], atol=0.05)
    assert "no time point 4" in run(f"warp result a.tif#2@4 {size} --out c.nii").err

    result.facts.scan("moving").voxel_size = list(SCALE[::-1])
    remembered = sitk.GetArrayFromImage(result.warp_image("a.tif#1"))
    np.testing.assert_allclose(remembered, true[::2], atol=0.05)


@pytest.mark.parametrize("axes", ["TYX", "CYX"])
def test_the_planes_of_a_2d_scan_are_no_slices(saved, run, axes):
    flat = Grid((1, 26, 30), np.diag([1.0, 1.5, 1])[:, ::-1], np.zeros(3), 2)
    saved(STACK)
    scans = dict.fromkeys(("fixed", "moving"), describe_grid(flat))
    report = {"format_version": 1, "status": "ok", "warnings": [], **scans}
    Result(Transform.linear(rigid(shift=(2, 0, 0)), flat), report).save("flat")
    planes = volumes(flat, 7)[:, 0]
    tifffile.imwrite("a.tif", planes, imagej=True, metadata={"axes": axes})
    done = run("warp flat a.tif --voxel-size 1000,1500,1 --out b.nii")
    assert done.status == 0, done.err
    np.testing.assert_allclose(nibabel.load("b.nii").get_fdata().T.squeeze()[..., :-2], planes[..., 2:], atol=0.01)


def test_a_4d_reference_gives_its_grid(saved):
    write_4d(frames := volumes(GRID, 2), "a.nii")
    result = saved(GRID)
    warped = result.warp_image(image_of(Volume(frames[0], GRID)), reference="a.nii")
    np.testing.assert_allclose(sitk.GetArrayFromImage(warped), alone(frames[:1], GRID, result)[0], atol=0.05)


def test_a_stack_follows_another_programs_chain_beyond_its_first_field(saved):
    small = STACK.lattice((4, 8, 8), 1, (4, 8, 8))
    true = in_turn(spline(0, grid=small), spline(1.5, grid=STACK))
    tifffile.imwrite("a.tif", (frames := volumes(STACK, 1))[0])
    image = image_of(Volume(frames[0], STACK))
    options = {"reference": image, "fill": np.nan}
    result = gaussiandir.load(written(true, "chain.h5"))
    streamed = sitk.GetArrayFromImage(result.warp_image("a.tif", voxel_size=SCALE[::-1], **options))
    errors = np.abs(streamed - sitk.GetArrayFromImage(sitk.Resample(image, true, sitk.sitkLinear, np.nan)))
    assert np.nanmax(errors) < 0.01 * np.ptp(frames)


def test_a_stack_names_the_extra_that_it_needs(saved, run, monkeypatch):
    saved(STACK), tifffile.imwrite("a.tif", volumes(STACK, 1)[0])
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    monkeypatch.setitem(sys.modules, "gaussiandir.results.large.streaming", None)
    assert 'pip install ".[large]"' in run("warp result a.tif --out b.nii").err


@pytest.mark.parametrize("name", ["minc1_4d.mnc", "minc2_4d.mnc"])
def test_four_dimensions_in_minc(tmp_path, name):
    path = Path(nibabel.__file__).parent / "tests" / "data" / name
    unmoved = gaussiandir.load(written(sitk.TranslationTransform(3), tmp_path / "same.tfm"))
    warped = sitk.GetArrayFromImage(unmoved.warp_image(path, reference=path))
    np.testing.assert_allclose(warped, nibabel.load(path).get_fdata(), atol=1e-5)
