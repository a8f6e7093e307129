import csv

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_support import dciodvfy_errors, write_series
from radiotherapy_support import (
    CENTRE,
    FIXED_GRID,
    MOVING_GRID,
    fixed_to_moving,
    in_sphere,
    item,
    moving_to_fixed,
    read_rtdose,
    sphere,
    write_rtdose,
    write_rtstruct,
)
from support import oblique_grid

from gaussiandir import InputError, accumulate_dose
from gaussiandir.commands.shell import main
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.itk import image_of, volume_of

pytestmark = pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")

DOSE_GRID = oblique_grid((17, 22, 19), (2.5, 2.0, 2.3), (5, 3, -10))
OTHER_GRID = oblique_grid((15, 15, 17), (3.0, 3.0, 2.7), (0, 0, 0))


def ramp(points):
    """Linear, so that interpolation loses nothing."""
    return 40 + (points - CENTRE) @ [0.5, -0.3, 0.6]


def uniform(gray):
    return lambda points: np.full(points.shape[:-1], float(gray))


def core(points):
    return in_sphere(points, CENTRE, 12)


@pytest.fixture(scope="module")
def doses(scans, tmp_path_factory):
    folder = tmp_path_factory.mktemp("doses")
    return {role: write_rtdose(folder / role, scans.folder / role, DOSE_GRID, ramp) for role in ("fixed", "moving")}


@pytest.mark.parametrize(("source", "back"), [("moving", fixed_to_moving), ("fixed", moving_to_fixed)])
def test_each_voxel_gets_the_dose_of_its_tissue(scans, doses, tmp_path, source, back):
    summary = accumulate_dose(scans.result, doses[source], tmp_path / "out")
    values, points = read_rtdose(summary["files"]["rtdose"])
    indices = DOSE_GRID.world_to_index(back(points))
    within = np.all((indices > 0) & (indices < np.array(DOSE_GRID.shape) - 1), axis=-1)
    beyond = np.any((indices < -0.55) | (indices > np.array(DOSE_GRID.shape) - 0.45), axis=-1)
    np.testing.assert_allclose(values[within], ramp(back(points))[within], atol=0.02)
    assert within.sum() > 4000 and not values[beyond].any()
    assert summary["doses"][0]["kept_percent"] > 99.5 and not summary["warnings"]
    image = volume_of(sitk.ReadImage(summary["files"]["image"]))
    np.testing.assert_allclose(image.array, values, atol=0.001)
    np.testing.assert_allclose(image.grid.points(), points, atol=0.001)
    target = pydicom.dcmread(next((scans.folder / summary["to"]).iterdir()))
    assert pydicom.dcmread(summary["files"]["rtdose"]).FrameOfReferenceUID == target.FrameOfReferenceUID
    assert dciodvfy_errors(summary["files"]["rtdose"]) == []


def test_the_command_sums_weighted_doses_of_three_scans_on_the_added_ones_voxels(scans, doses, tmp_path, capfd):
    third = write_series(Volume(np.zeros(MOVING_GRID.shape), MOVING_GRID), tmp_path / "third")
    shifted = scans.shifted((1, 2, -3))
    shifted.report["moving"]["path"] = str(third)
    shifted.save(tmp_path / "shifted")
    later = write_rtdose(tmp_path / "later", third, OTHER_GRID, lambda points: ramp(points) / 4, bits=16)
    there = write_rtdose(tmp_path / "there", scans.fixed, OTHER_GRID, uniform(7))
    drawn = write_rtstruct(tmp_path / "RS", scans.fixed, {"=Ball $x_{$": sphere(FIXED_GRID, CENTRE, 8)})
    command = f"dose {scans.result} {doses['moving']} --also {tmp_path}/shifted {later} --add {there}"
    assert main(f"{command} --weights 0.5 2 3 --structures {drawn} --out {tmp_path}/out".split()) == 0
    values, points = read_rtdose(tmp_path / "out/dose.dcm")
    true = 0.5 * ramp(fixed_to_moving(points)) + 2 * ramp(points + np.array([1, 2, -3])) / 4 + 21
    np.testing.assert_allclose(values[core(points)], true[core(points)], atol=0.02)
    indices = OTHER_GRID.world_to_index(points)
    np.testing.assert_allclose(indices, np.rint(indices), atol=1e-4)
    written = pydicom.dcmread(tmp_path / "out/dose.dcm")
    assert (written.DoseSummationType, len(written.ReferencedInstanceSequence)) == ("OTHER", 3)  # Not each plan once.
    with (tmp_path / "out/dvh.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    stages = ["dose 1 before", "dose 1 after", "dose 2 before", "dose 2 after", "dose 3 added", "sum"]
    assert header == ["dose (Gy)", *(f"'=Ball $x_{{$: {stage} (%)" for stage in stages)]
    table = np.array(rows, float)
    assert (table[0, 1:] == 100).all() and not table[-1, 1:].any()
    assert np.interp(-50, -table[:, -1], table[:, 0]) == pytest.approx(np.median(true[core(points)]), abs=0.3)
    assert "3 added" in capfd.readouterr().out and (tmp_path / "out/dvh.png").exists()
    assert dciodvfy_errors(tmp_path / "out/dose.dcm") == []


@pytest.mark.parametrize("drawn_on", ["fixed", "moving"])
def test_histograms_agree_with_counting_the_true_shapes(scans, doses, tmp_path, drawn_on):
    drawn = write_rtstruct(
        tmp_path / "RS", scans.folder / drawn_on, {"Ball": sphere(scans.grids[drawn_on], CENTRE, 12)}
    )
    summary = accumulate_dose(scans.result, doses["moving"], tmp_path / "out", structures=drawn)
    points = CENTRE + np.random.default_rng(0).uniform(-20, 20, (300_000, 3))
    in_moving = fixed_to_moving(points)
    before = points[core(points if drawn_on == "moving" else moving_to_fixed(points))]
    after = in_moving[core(in_moving if drawn_on == "moving" else points)]
    assert len(before) > 1.1 * len(after) and not summary["warnings"]
    for row, stage, true in zip(summary["histograms"], ("before", "after"), (before, after), strict=True):
        assert (row["stage"], row["covered_percent"]) == (stage, pytest.approx(100))
        assert row["volume_cc"] == pytest.approx(64 * len(true) / len(points), rel=0.02)
        expected = [ramp(true).mean(), *np.percentile(ramp(true), [2, 5, 50, 98])]
        np.testing.assert_allclose([row[name] for name in ("mean", "D98", "D95", "D50", "D2")], expected, atol=0.15)


def test_what_a_grid_leaves_out_is_said(scans, doses, tmp_path):
    half = OTHER_GRID.lattice((7, 0, 0), (-1, 1, 1), (8, 15, 17))  # Left-handed, too.
    sitk.WriteImage(image_of(Volume(np.zeros(half.shape), half)), tmp_path / "half.nrrd")
    drawn = write_rtstruct(tmp_path / "RS", scans.fixed, {"Ball": sphere(FIXED_GRID, CENTRE, 8)})
    summary = accumulate_dose(
        scans.result, doses["moving"], tmp_path / "out", grid=tmp_path / "half.nrrd", structures=drawn
    )
    values, points = read_rtdose(summary["files"]["rtdose"])
    np.testing.assert_allclose(points, half.points()[::-1], atol=1e-4)
    np.testing.assert_allclose(values[core(points)], ramp(fixed_to_moving(points))[core(points)], atol=0.02)
    assert "integral dose" in summary["warnings"][0] and "histograms are too low" in summary["warnings"][1]
    assert [row["covered_percent"] for row in summary["histograms"]] == pytest.approx([100, 64], abs=2)


def test_no_dose_is_made_up_beyond_the_scans(scans, tmp_path):
    wide = write_rtdose(tmp_path / "RD", scans.moving, oblique_grid((20, 20, 20), (8, 8, 8)), uniform(2))
    summary = accumulate_dose(scans.result, wide, tmp_path / "out", grid=wide)
    values, points = read_rtdose(summary["files"]["rtdose"])
    known = FIXED_GRID.contains(points) & MOVING_GRID.contains(fixed_to_moving(points))
    assert np.count_nonzero(np.abs(values - 2 * known) > 0.001) <= 2  # On the very edge.
    assert summary["doses"][0]["kept_percent"] == pytest.approx(100 * known.mean(), abs=3)


def test_a_dose_in_a_shared_frame_needs_a_direction(phases, tmp_path):
    dose = write_rtdose(tmp_path / "RD", phases.moving, DOSE_GRID, ramp)
    with pytest.raises(InputError, match=r"share one frame.*`to="):
        accumulate_dose(phases.result, dose, tmp_path / "out")
    drawn = write_rtstruct(tmp_path / "RS", phases.fixed, {"Ball": sphere(FIXED_GRID, CENTRE, 5)}, references=False)
    with pytest.raises(InputError, match="`structures_on="):
        accumulate_dose(phases.result, dose, tmp_path / "out", to="moving", structures=drawn)
    values, points = read_rtdose(accumulate_dose(phases.result, dose, tmp_path / "out", to="moving")["files"]["rtdose"])
    np.testing.assert_allclose(values[core(points)], ramp(moving_to_fixed(points))[core(points)], atol=0.02)


def test_doses_on_the_wrong_scan_are_refused(scans, phases, doses, tmp_path):
    foreign = write_rtdose(tmp_path / "RD", phases.moving, DOSE_GRID, ramp)
    for result, given, options, words in (
        (scans.result, foreign, {"to": "fixed"}, "neither scan"),
        (scans.result, doses["moving"], {"add": foreign}, "neither scan"),
        (scans.result, doses["moving"], {"to": "moving"}, "belongs to the moving scan"),
        (scans.result, [doses["moving"], doses["fixed"]], {}, "belongs to the fixed scan.*`add`"),
        (scans.result, doses["moving"], {"add": doses["moving"]}, "`add` is for doses that are on the fixed"),
        ([scans.result, phases.result], [doses["moving"], foreign], {}, "do not share their fixed scan"),
        (scans.result, doses["moving"], {"weights": [1, 2]}, "weights"),
        (scans.result, doses["moving"], {"weights": [float("nan")]}, "weights"),
    ):
        with pytest.raises(InputError, match=words):
            accumulate_dose(result, given, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("tags", "words"), [({"DoseUnits": "RELATIVE"}, "RELATIVE"), ({"DoseType": "EFFECTIVE"}, "types")]
)
def test_unlike_doses_are_not_added(scans, doses, tmp_path, tags, words):
    other = write_rtdose(tmp_path / "RD", scans.moving, DOSE_GRID, ramp, **tags)
    with pytest.raises(InputError, match=words):
        accumulate_dose(scans.result, [doses["moving"], other], tmp_path / "out")


def test_another_patients_dose_is_refused_and_another_name_is_marked(scans, tmp_path):
    dose = write_rtdose(tmp_path / "RD", scans.moving, DOSE_GRID, uniform(2), PatientName="Other^One", PatientID="2")
    with pytest.raises(InputError, match="name different patients"):
        accumulate_dose(scans.result, dose, tmp_path / "out")
    dose = write_rtdose(tmp_path / "RD", scans.moving, DOSE_GRID, uniform(2), PatientName="Other^One")
    summary = accumulate_dose(scans.result, dose, tmp_path / "out")
    assert "different patients" in summary["warnings"][0]
    assert "TWO PATIENTS" in pydicom.dcmread(summary["files"]["rtdose"]).SeriesDescription


def test_beams_of_one_plan_and_doses_of_none_give_valid_files(scans, tmp_path):
    def beam(number):
        group = item(ReferencedFractionGroupNumber=1, ReferencedBeamSequence=[item(ReferencedBeamNumber=number)])
        plan = item(ReferencedSOPClassUID=pydicom.uid.RTPlanStorage, ReferencedSOPInstanceUID="1.2.3.5")
        plan.ReferencedFractionGroupSequence = [group]
        tags = {"DoseSummationType": "BEAM", "ReferencedRTPlanSequence": [plan]}
        return write_rtdose(tmp_path / f"beam{number}", scans.moving, DOSE_GRID, ramp, **tags)

    beams = accumulate_dose(scans.result, [beam(1), beam(2)], tmp_path / "beams")
    group = pydicom.dcmread(beams["files"]["rtdose"]).ReferencedRTPlanSequence[0].ReferencedFractionGroupSequence[0]
    assert [each.ReferencedBeamNumber for each in group.ReferencedBeamSequence] == [1, 2] and not beams["warnings"]
    planless = write_rtdose(tmp_path / "RD", scans.moving, DOSE_GRID, ramp, ReferencedRTPlanSequence=None)
    alone = accumulate_dose(scans.result, planless, tmp_path / "alone")
    assert "names its plan" in alone["warnings"][0]
    assert dciodvfy_errors(beams["files"]["rtdose"]) + dciodvfy_errors(alone["files"]["rtdose"]) == []
