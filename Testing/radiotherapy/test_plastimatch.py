"""plastimatch carries the same files through the same field. `pytest -s` prints the agreement."""

import csv
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_support import dciodvfy_errors, program, unpacked, write_series
from radiotherapy_support import CENTRE, Scene, dice, sphere, write_rtdose, write_rtstruct
from scipy import ndimage
from support import oblique_grid

import gaussiandir
from gaussiandir.geometry.grid import Volume
from gaussiandir.geometry.transform import Transform
from gaussiandir.geometry.unfold import covering_lattice
from gaussiandir.io.dicom.derived import read_dataset
from gaussiandir.io.dicom.series import open_series
from gaussiandir.io.grid_record import describe_grid
from gaussiandir.io.images.image_files import read_segments
from gaussiandir.io.images.itk import image_of, volume_of
from gaussiandir.radiotherapy.structures.masks import box_around, read_masks
from gaussiandir.radiotherapy.structures.rtstruct import read_structure_set

pytestmark = pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")


def plastimatch(command, **flags):
    words = [str(word) for flag, value in flags.items() for word in (f"--{flag.replace('_', '-')}", value)]
    subprocess.run([program("plastimatch"), *command.split(), *words], check=True, capture_output=True)


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def axial(shape, spacing, centre=CENTRE):
    return oblique_grid(shape, spacing, (0, 0, 0), centre)


def peak(centre, radius):
    """60 Gy, with a penumbra of 3 Gy a millimetre."""
    return lambda points: 60 / (1 + np.exp((np.linalg.norm(points - centre, axis=-1) - radius) / 5))


def compare_contours(result, drawn, grids, folder):
    """For each structure, the Dice with plastimatch's reading of the source, its warp, and its reading of ours."""
    for role, grid in grids.items():
        sitk.WriteImage(image_of(Volume(np.zeros(grid.shape, np.uint8), grid)), folder / f"{role}.mha")
    ours = gaussiandir.carry_contours(result, drawn, folder / "contours")["files"]
    assert dciodvfy_errors(ours["rtstruct"]) == []
    plastimatch("convert --xor-contours", input=drawn, fixed=folder / "moving.mha", output_prefix=folder / "source")
    # plastimatch warps voxels, not outlines. On the scan's own pixels it would first move them by up to half of one.
    outlines = [outline for structure in read_structure_set(drawn).structures for outline in structure.outlines]
    start, counts = box_around(grids["moving"].world_to_index(np.concatenate(outlines)), grids["moving"], 2)
    fine = grids["moving"].lattice(start + np.array([0, 1, 1]) / 8, (1, 1 / 4, 1 / 4), counts * (1, 4, 4))
    sitk.WriteImage(image_of(Volume(np.zeros(fine.shape, np.uint8), fine)), folder / "fine.mha")
    plastimatch("convert --xor-contours", input=drawn, fixed=folder / "fine.mha", output_prefix=folder / "fine")
    plastimatch("convert", input=ours["rtstruct"], fixed=folder / "fixed.mha", output_prefix=folder / "reread")
    scores, sources = {}, read_masks(drawn, grids["moving"], "set")
    for name, mask in read_segments(ours["segmentation"], "labels").items():
        source, warped = folder / f"source/{name}.mha", folder / f"{name}.mha"
        flags = {"xf": folder / "field.mha", "fixed": folder / "fixed.mha", "interpolation": "nn"}
        plastimatch("warp", input=folder / f"fine/{name}.mha", output_img=warped, **flags)
        theirs = voxels(warped) > 0
        centres = (grids["fixed"].index_to_world(np.argwhere(each).mean(0)) for each in (mask.array, theirs))
        scores[name] = {
            "read": dice(sources[name].array, voxels(source) > 0),
            "carried": dice(mask.array, theirs),
            "reread": dice(mask.array, voxels(folder / f"reread/{name}.mha") > 0),
            "centres_mm": float(np.linalg.norm(np.subtract(*centres))),
            "cc": mask.array.sum() * mask.grid.spacing.prod() / 1000,
        }
        print(name, {key: round(float(value), 4) for key, value in scores[name].items()})
    return scores


def compare_doses(result, dose, drawn, folder):
    """The largest difference from plastimatch's warp, and of each structure's D95, D50 and D2 from its histograms."""
    ours = gaussiandir.accumulate_dose(result, dose, folder / "dose", structures=drawn)
    assert dciodvfy_errors(ours["files"]["rtdose"]) == []
    plastimatch("convert", input=dose, output_dose_img=folder / "source.mha")
    plastimatch("convert", input=ours["files"]["rtdose"], output_dose_img=folder / "reread.mha")
    flags = {"xf": folder / "field.mha", "fixed": folder / "reread.mha", "algorithm": "itk"}
    plastimatch("warp", input=folder / "source.mha", output_img=folder / "warped.mha", **flags)
    reread, image = (volume_of(sitk.ReadImage(path)) for path in (folder / "reread.mha", ours["files"]["image"]))
    assert reread.grid.matches(image.grid)
    inside = ndimage.binary_erosion(reread.array > 0.5)
    differences, metrics = np.abs(voxels(folder / "warped.mha") - reread.array)[inside], []
    for stage, role, rtstruct, values in (
        ("before", "moving", drawn, "source.mha"),
        ("after", "fixed", folder / "contours/structures.dcm", "warped.mha"),
    ):
        files = {"output_ss_img": folder / "set.nrrd", "output_ss_list": folder / "set.txt"}
        plastimatch("convert --xor-contours", input=rtstruct, fixed=folder / f"{role}.mha", **files)
        plastimatch("resample", input=folder / values, fixed=folder / f"{role}.mha", output=folder / "fine.mha")
        files = {"input_ss_img": folder / "set.nrrd", "input_ss_list": folder / "set.txt"}
        bins = {"num_bins": 1400, "bin_width": 0.05, "output_csv": folder / "dvh.csv"}
        plastimatch("dvh --cumulative", input_dose=folder / "fine.mha", **files, **bins)
        with (folder / "dvh.csv").open() as file:
            header, *table = csv.reader(file)
        curves = dict(zip(header, np.array(table, float).T, strict=True))
        for row in (row for row in ours["histograms"] if row["stage"] == stage):
            theirs = np.interp([-0.95, -0.5, -0.02], -curves[row["structure"]], curves[header[0]])
            metrics.append(np.array([row["D95"], row["D50"], row["D2"]]) - theirs)
            print(row["structure"], stage, theirs.round(2), metrics[-1].round(2))
    print(f"{inside.sum()} voxels: mean {differences.mean():.5f}, max {differences.max():.5f} Gy")
    return differences.max(), np.abs(metrics).max()


def test_a_phantom_with_a_hole_and_islands(tmp_path):
    program("plastimatch")
    scene = Scene(tmp_path, axial((34, 64, 60), (1.8, 1.0, 1.1)), axial((44, 70, 80), (1.5, 1.0, 0.9)))
    grid, result = scene.grids["moving"], scene.known()
    shapes = {
        "Shell": sphere(grid, CENTRE, 18) + sphere(grid, CENTRE, 8),
        "Nodes": sphere(grid, CENTRE - 11, 9) + sphere(grid, CENTRE + 11, 8),
    }
    drawn = write_rtstruct(tmp_path / "RS.dcm", scene.moving, shapes)
    dose = write_rtdose(tmp_path / "RD.dcm", scene.moving, axial((25, 30, 28), (2.5, 2, 2.2)), peak(CENTRE + 2, 14))
    sitk.WriteImage(sitk.Cast(result.displacement_field(), sitk.sitkVectorFloat32), tmp_path / "field.mha")
    for scores in compare_contours(result, drawn, scene.grids, tmp_path).values():
        assert min(scores["read"], scores["reread"]) > 0.995 and scores["carried"] > 0.95 and scores["centres_mm"] < 0.2
    voxel, histogram = compare_doses(result, dose, drawn, tmp_path)
    assert voxel < 0.1 and histogram < 1


@pytest.mark.slow
def test_a_real_ct_and_its_structures(tmp_path):
    program("plastimatch")
    folder = unpacked("ct-rtstruct")
    series, drawn = open_series(folder, "scan"), next(folder.glob("*47.35/*"))
    tumour = read_masks(drawn, series.grid, "set")["Tumor_c40"].array
    centre, header = series.grid.index_to_world(np.argwhere(tumour).mean(0)), read_dataset(series.files[0], "slice")
    fixed = axial((90, 200, 200), (2.5, 1.17, 1.17), centre)
    write_series(Volume(np.zeros(fixed.shape), fixed), tmp_path / "ct", PatientID=header.PatientID, PatientName="")
    nodes = covering_lattice(fixed, 4.0)
    motion = np.sin((nodes.points() - centre)[..., [1, 2, 0]] / 30 + [0.3, 1.1, 2.0]) * (4, 5, 9)
    field = Volume((motion @ np.linalg.inv(nodes.axes).T).astype(np.float32), nodes)
    report = {"status": "ok", "warnings": [], "fixed": {"path": str(tmp_path / "ct"), **describe_grid(fixed)}}
    report["moving"] = {"path": str(folder), **describe_grid(series.grid)}
    result = gaussiandir.Result(Transform(np.eye(4), field), report, None, None)
    sitk.WriteImage(sitk.Cast(result.displacement_field(), sitk.sitkVectorFloat32), tmp_path / "field.mha")
    dose = write_rtdose(tmp_path / "RD.dcm", header, axial((66, 80, 80), (3, 2.5, 2.5), centre), peak(centre, 45))
    for scores in compare_contours(result, drawn, {"fixed": fixed, "moving": series.grid}, tmp_path).values():
        assert min(scores["read"], scores["reread"]) > 0.99 and scores["centres_mm"] < 0.5
        assert scores["carried"] > (0.95 if scores["cc"] > 10 else 0.85)
    voxel, histogram = compare_doses(result, dose, drawn, tmp_path)
    assert voxel < 0.1 and histogram < 1
