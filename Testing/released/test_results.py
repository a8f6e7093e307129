"""Every kind of result that the release wrote opens whole, and gives what it gave then."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from released_study import RESULTS, SERIES, SLICES, VOLUMES, evidence, figures, measures, points_of, shell

import gaussiandir

pytestmark = pytest.mark.filterwarnings("error::gaussiandir.RegistrationWarning")


def assert_holds(found, expected, where=""):
    """Further keys may have come since."""
    if isinstance(expected, dict):
        assert set(expected) - set(found) == set(), where
        for key in expected:
            assert_holds(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    else:
        assert found == (pytest.approx(expected, rel=1e-4, abs=1e-3) if type(expected) is float else expected), where


def stored_report(name):
    return json.loads(Path(name, "report.json").read_text("utf-8"))


def stored_transform(name):
    """As another program reads it, by the manual."""
    if name != "large":
        return sitk.ReadTransform(f"{name}/transform.h5")
    store = zarr.open_group("large/field.ome.zarr", mode="r")
    field = sitk.GetImageFromArray(np.moveaxis(store["0"][:], 0, -1).astype(float), isVector=True)
    grid = store.attrs["gaussiandir"]["grid"]
    field.SetOrigin(grid["origin"])
    field.SetSpacing(grid["spacing"])
    field.SetDirection(grid["direction"])
    return sitk.DisplacementFieldTransform(field)


def through(transform, points):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


@pytest.mark.parametrize("name", RESULTS)
def test_it_gives_what_it_gave(name, moved_study, recorded):
    assert_holds(measures(name), recorded["results"][name])


@pytest.mark.parametrize("name", RESULTS)
def test_points_go_where_itk_takes_them(name, moved_study):
    result, points = gaussiandir.load(name), points_of(RESULTS[name][0])
    expected = through(stored_transform(name), points)
    assert np.linalg.norm(expected - points, axis=1).mean() > 1
    np.testing.assert_allclose(result.fixed_to_moving(points), expected, atol=1e-3)
    np.testing.assert_allclose(through(result.transform, points), expected, atol=1e-3)
    np.testing.assert_allclose(result.moving_to_fixed(expected), points, atol=0.01)


@pytest.mark.parametrize("name", [*RESULTS, "large/preview"])
def test_the_report_is_the_stored_one(name, study):
    stored = stored_report(name)
    stored.pop("members", None)
    report = gaussiandir.load(name).report
    assert isinstance(report, dict)
    assert_holds(json.loads(json.dumps(report)), stored)


@pytest.mark.parametrize("name", ["gaussian", "plane", "refined"])
def test_the_gaussians_are_the_stored_ones(name, moved_study):
    gaussians = gaussiandir.load(name).gaussians
    with np.load(f"{name}/gaussians.npz") as stored:
        for array in ("centres", "widths", "translations", "affine", "axes", "rotations", "parts"):
            np.testing.assert_array_equal(getattr(gaussians, array), stored[array])


@pytest.mark.parametrize("name", ["gaussian", "plane", "inverse", "dense", "large", "retina"])
def test_it_is_saved_again_whole_and_inverted(name, study):
    result, points = gaussiandir.load(name), points_of(RESULTS[name][0])
    result.save("copy")
    members = {path.name for path in Path(name).iterdir()} - {"report.html"}
    assert members <= {path.name for path in Path("copy").iterdir()}
    copy = gaussiandir.load("copy")
    np.testing.assert_allclose(copy.fixed_to_moving(points), result.fixed_to_moving(points), atol=1e-4)
    assert figures(copy.warped) == figures(result.warped)
    np.testing.assert_allclose(result.inverse().fixed_to_moving(result.fixed_to_moving(points)), points, atol=0.2)


@pytest.mark.parametrize("name", RESULTS)
def test_the_quality_report_finds_its_scans_and_judges_as_before(name, study, recorded):
    found = gaussiandir.quality_report(name, "page.html", repeats=False, **evidence(*RESULTS[name]))
    today = {"verdict": found["verdict"], "values": [check["value"] for check in found["checks"]]}
    expected = dict(recorded["quality"][name])
    assert set(expected.pop("keys")) <= set(found)
    assert_holds(today, expected)
    assert "data:image/" in Path("page.html").read_text("utf-8")


def test_the_commands_work_on_each_kind(moved_study, recorded):
    lines = {}
    for number, (name, (fixed, moving)) in enumerate(RESULTS.items()):
        scoring = " ".join(f"--{key.replace('_', '-')} {file}" for key, file in evidence(fixed, moving).items())
        suffix = Path(moving.labels).suffix
        lines[name] = [
            f"evaluate {name} {scoring} --json",
            f"warp {name} {moving.image} --out {number}-image{suffix}",
            f"warp {name} {fixed.labels} --labels --to moving --out {number}-labels{suffix}",
            f"warp {name} {fixed.points} --to moving --out {number}-points.csv",
            f"export {name} --field {number}-field.nrrd --inverse-field {number}-inverse_field.nrrd "
            f"--jacobian {number}-jacobian.nrrd",
        ]
    report = f"report plane --fixed {SLICES[0].image} --moving {SLICES[1].image} --no-repeats --overwrite --json"
    answers = shell(report, *(line for each in lines.values() for line in each))

    assert [line for line, (status, _) in answers.items() if status] == []
    assert json.loads(answers[report][1])["verdict"] == "not assessed"
    for number, name in enumerate(RESULTS):
        found = {"evaluate": json.loads(answers[lines[name][0]][1])}
        found["fixed_to_moving"] = np.loadtxt(f"{number}-points.csv", delimiter=",", skiprows=1).tolist()
        for key in ("warp_image", "warp_labels", "field", "inverse_field", "jacobian"):
            (file,) = Path().glob(f"{number}-{key.removeprefix('warp_')}.*")
            found[key] = figures(sitk.ReadImage(file))
        assert_holds(found, {key: recorded["results"][name][key] for key in found}, name)


def test_landmarks_that_guided_a_refinement_are_not_scored(moved_study):
    guidance = {f"{role}_points": f"scans/{role}-guidance.csv" for role in ("fixed", "moving")}
    points = {
        key: np.vstack([points_of(scan), np.loadtxt(file, delimiter=",", skiprows=1)])
        for (key, file), scan in zip(guidance.items(), VOLUMES, strict=True)
    }
    assert gaussiandir.evaluate(gaussiandir.load("refined"), **points)["guidance_rows"][-2:] == [7, 8]


def test_its_dicom_registration_opens(moved_study, recorded):
    result = gaussiandir.load("plan/dicom/registration.dcm", fixed=SERIES[0].image, moving=SERIES[1].image)
    moved = result.fixed_to_moving(points_of(SERIES[0]))
    assert result.status == "ok"
    assert_holds(moved.tolist(), recorded["registration.dcm"])
    np.testing.assert_allclose(moved, through(stored_transform("plan"), points_of(SERIES[0])), atol=1e-3)
    (warped,) = gaussiandir.list_series("plan/dicom/warped")
    assert not warped["problem"] and list(warped["size"]) == recorded["results"]["plan"]["warped"]["size"]
