"""What `warp` takes a file for, and where it puts it."""

import json
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from image_support import read_with_itk
from scipy.spatial.transform import Rotation
from stack_support import write_ome_zarr
from support import oblique_grid
from synthetic import rigid, texture

import gaussiandir
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.io.grid_record import describe_grid
from gaussiandir.io.images.image_files import read_image
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.results.result import Result

DEGREES = 10, -20, 30
GRID = oblique_grid()
PLAIN = Grid((20, 26, 32), np.diag([1.0, 1.5, 2.5])[:, ::-1], np.array([40.0, -30, 100]))
INNER = np.s_[8:12, 11:15, 13:18]


@pytest.fixture
def saved(registered, tmp_path, monkeypatch):
    """Saves `result`, of a known rigid motion between two scans on one grid."""
    monkeypatch.chdir(tmp_path)

    def save(grid=GRID, degrees=DEGREES, moving=None):
        report = registered.report | {"fixed": describe_grid(grid), "moving": describe_grid(moving or grid)}
        Result(Transform.linear(rigid(degrees, about=grid.centre), grid), report, None, None).save("result")
        return gaussiandir.load("result")

    return save


def two_labels(grid=GRID):
    labels = np.zeros(grid.shape, np.uint8)
    labels[4:16, 5:20, 6:15], labels[4:16, 5:20, 15:25] = 10, 2
    return labels


def write(array, name, grid=GRID):
    sitk.WriteImage(image_of(Volume(array, grid)), name)


@pytest.mark.parametrize(("name", "out"), [("a.nii.gz", "b.nrrd"), ("a.mha", "b.nii"), ("a.nrrd", "b.ome.zarr")])
def test_labels_are_not_blended_unless_asked(saved, run, name, out):
    result = saved()
    write(two_labels(), name)
    assert "taken for a label map" in run(f"warp result {name} --out {out}").out
    expected = sitk.Resample(sitk.ReadImage(name), result.transform, sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(read_image(out, "image").array, sitk.GetArrayFromImage(expected))
    np.testing.assert_array_equal(volume_of(result.warp_image(name)).array, sitk.GetArrayFromImage(expected))
    assert run(f"warp result {name} --content image --out {out} --overwrite").status == 0
    assert len(np.unique(read_image(out, "image").array)) > 5


def test_a_registered_label_map_is_not_blended(workplace, run):
    assert run("register fixed_labels.nrrd moving_labels.nrrd --out masks --fast --steps 30").status == 0
    assert np.unique(read_with_itk("masks/warped.nii.gz").array).tolist() == [0, 7]
    assert run("report masks --out page.html").status == 0


def test_a_segmentation_keeps_its_layers_and_names_however_speckled(saved, run):
    saved()
    layers = np.random.default_rng(0).integers(0, 60, (*GRID.shape, 2)).astype(np.uint8) * 4
    image = image_of(Volume(layers, GRID))
    for key, value in {"ID": "a", "Name": "Leber ä", "Layer": "1", "LabelValue": "4"}.items():
        image.SetMetaData(f"Segment0_{key}", value)
    sitk.WriteImage(image, "in.nrrd")
    assert run("warp result in.nrrd --out out.seg.nrrd").status == 0
    warped = sitk.ReadImage("out.seg.nrrd")
    assert (warped.GetNumberOfComponentsPerPixel(), warped.GetMetaData("Segment0_Name")) == (2, "Leber ä")
    assert set(np.unique(sitk.GetArrayFromImage(warped) % 4)) == {0}
    assert b"kinds: list domain" in Path("out.seg.nrrd").read_bytes()


@pytest.mark.parametrize("out", ["b.nrrd", "b.nii.gz", "b.mha"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz"])
def test_vectors_turn_with_the_tissue(saved, run, name, out):
    saved()
    write(np.full((*GRID.shape, 3), [1, 2, 3], np.float32), name)
    turned = Rotation.from_euler("xyz", DEGREES, degrees=True).inv().apply([1, 2, 3])
    assert run(f"warp result {name} --out {out}").status == 0
    np.testing.assert_allclose(read_with_itk(out).array[INNER] - turned, 0, atol=1e-3)
    assert run(f"warp result {out} --to moving --out back.nrrd").status == 0
    np.testing.assert_allclose(read_with_itk("back.nrrd").array[INNER] - [1, 2, 3], 0, atol=1e-3)


def test_vectors_in_ras_along_a_measurement_frame_come_out_in_lps(saved):
    header = (
        "NRRD0005\ntype: float\ndimension: 4\nspace: RAS\nsizes: 3 2 2 2\nkinds: vector domain domain domain\n"
        "space directions: none (900,0,0) (0,900,0) (0,0,900)\nspace origin: (-450,-450,-450)\n"
        "measurement frame: (0,1,0) (0,0,1) (1,0,0)\nendian: little\nencoding: raw\n\n"
    )
    result = saved(degrees=(0, 0, 0))
    Path("a.nrrd").write_bytes(header.encode() + np.tile(np.array([1, 2, 3], "<f4"), 8).tobytes())
    np.testing.assert_allclose(volume_of(result.warp_image("a.nrrd")).array[INNER] - [-3, -1, 2], 0, atol=1e-3)


def test_colours_are_not_turned_and_tensors_are_refused(saved, run):
    result = saved()
    write(np.full((*GRID.shape, 3), [10, 20, 30], np.uint8), "colours.nrrd")
    assert (volume_of(result.warp_image("colours.nrrd")).array[INNER] == [10, 20, 30]).all()
    tensors = nibabel.Nifti1Image(np.ones((9, 9, 9, 1, 6), np.float32), np.eye(4))
    tensors.header.set_intent("symmetric matrix", (3,))
    tensors.to_filename("tensors.nii")
    assert "holds tensors" in run("warp result tensors.nii --out b.nrrd").err


def test_nifti_on_a_tilted_scan_lies_in_the_right_place(saved, run):
    saved(replace(GRID, axes=GRID.axes @ [[1, 0, 0], [0.6, 1, 0], [0, 0, 1]]), (0, 0, 0))
    wide = oblique_grid((40, 40, 40), (4, 4, 4))
    write(wide.points() @ [1.0, 2, 3], "ramp.nrrd", wide)
    assert run("warp result ramp.nrrd --out ramp.nii").status == 0
    warped = read_with_itk("ramp.nii")
    np.testing.assert_allclose(warped.array, warped.grid.points() @ [1, 2, 3], atol=0.01)
    assert "sheared" in run("export result --jacobian jacobian.nii").err


def test_every_output_keeps_both_placements_of_the_fixed_nifti(workplace, run):
    fixed = nibabel.load("fixed.nii.gz")
    fixed.set_sform(rigid((0, 0, 20), (10, 0, 6)) @ fixed.affine, "aligned")
    fixed.to_filename("twice.nii")
    assert run("register twice.nii moving.nii.gz --out twice --fast --steps 30").status == 0
    assert run("warp twice moving_labels.nrrd --out labels.nii").status == 0
    assert run("export twice --jacobian jacobian.nii").status == 0
    for name in ("twice/warped.nii.gz", "labels.nii", "jacobian.nii"):
        np.testing.assert_allclose(nibabel.load(name).affine, fixed.affine, atol=1e-3)
        assert read_with_itk(name).grid.matches(read_with_itk("twice.nii").grid)
    # A mask from a program that saves only the sform still lies on its scan.
    nibabel.Nifti1Image(np.asarray(nibabel.load("labels.nii").dataobj), fixed.affine).to_filename("drawn.nii")
    back = [gaussiandir.load("twice").warp_labels(name, to="moving") for name in ("labels.nii", "drawn.nii")]
    np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, back))


@pytest.mark.parametrize("grid", [PLAIN, GRID], ids=["shifted", "oblique"])
@pytest.mark.parametrize("finer", [1, 2])
def test_a_stack_without_a_place_lies_on_the_scan_that_it_spans(saved, run, grid, finer):
    saved(grid, (0, 0, 0))
    values = texture(grid.points() - grid.centre)
    tifffile.imwrite("channel.tif", values.repeat(finer, axis=2))
    size = ",".join(map(str, grid.spacing[::-1] * 1000 / [finer, 1, 1]))
    done = run(f"warp result channel.tif --voxel-size {size} --out b.nrrd")
    assert (done.status, done.err) == (0, "")
    np.testing.assert_allclose(read_with_itk("b.nrrd").array, values, atol=0.1)


def test_a_stack_whose_place_or_size_is_in_doubt_is_refused(saved, run):
    saved(PLAIN, (0, 0, 0))
    write_ome_zarr("part.ome.zarr", two_labels(PLAIN)[:9], scale=(2500, 1500, 1000))
    assert "states no origin" in run("warp result part.ome.zarr --out b.nrrd").err
    write_ome_zarr("other.ome.zarr", two_labels(PLAIN), scale=(2000, 1500, 1000))
    assert "as many voxels" in run("warp result other.ome.zarr --out b.nrrd").err
    assert not Path("b.nrrd").exists()
    write_ome_zarr("a.ome.zarr", two_labels(PLAIN)[6:], scale=(2500, 1500, 1000), translation=(115e3, -30e3, 40e3))
    assert run("warp result a.ome.zarr --out b.nrrd").status == 0
    np.testing.assert_array_equal(read_with_itk("b.nrrd").array[6:], two_labels(PLAIN)[6:])


def forget_how_files_were_read():
    report = json.loads(Path("result/report.json").read_text())
    for role in ("fixed", "moving"):
        del report[role]["nifti_forms"]
    Path("result/report.json").write_text(json.dumps(report))


def test_a_result_from_when_calibrations_were_passed_over_still_knows_its_scan(pair, workplace, run):
    forget_how_files_were_read()
    sitk.WriteImage(pair.moving, "a.mha")
    stored = Path("a.mha").read_bytes()
    Path("a.mha").write_bytes(stored.replace(b"ElementType", b"ElementToIntensityFunctionOffset = -900\nElementType"))
    assert run("report result --fixed fixed.nii.gz --moving a.mha --out page.html").status == 0


def test_a_result_from_when_microns_were_read_as_millimetres_still_carries_its_scan(saved, run):
    saved(degrees=(0, 0, 0))
    forget_how_files_were_read()
    write(two_labels(), "a.nrrd")
    stored = Path("a.nrrd").read_bytes()
    Path("a.nrrd").write_bytes(stored.replace(b"\nencoding", b'\nspace units: "um" "um" "um"\nencoding'))
    assert run("warp result a.nrrd --out b.nrrd").status == 0
    np.testing.assert_array_equal(read_with_itk("b.nrrd").array, two_labels())
