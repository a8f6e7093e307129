import csv

import numpy as np
import pytest
import SimpleITK as sitk
from support import real_data

import gaussiandir


def lung_pair(case, moving_case=None):
    return real_data(f"lung/dirlab{case}_T00.nii.gz"), real_data(f"lung/dirlab{moving_case or case}_T50.nii.gz")


def landmark_error(result, fixed, moving):
    transform = result.transform
    start, true = (np.loadtxt(real_data(name), delimiter=",", skiprows=1) for name in (fixed, moving))
    return np.linalg.norm([transform.TransformPoint(point.tolist()) for point in start] - true, axis=1).mean()


@pytest.fixture(scope="module")
def lungs():
    return {case: gaussiandir.register(*lung_pair(case)) for case in ("01", "02", "04", "05", "09")}


def test_lung_accuracy_without_folds(lungs):
    errors = [
        landmark_error(result, f"lung/dirlab{case}_T00.csv", f"lung/dirlab{case}_T50.csv")
        for case, result in lungs.items()
    ]
    assert np.mean(errors) <= 1.15
    assert {(result.status, result.report["jacobian"]["folded_percent"]) for result in lungs.values()} == {("ok", 0)}


def test_bone_stays_while_the_lung_slides(lungs):
    fixed, moving = (sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in lung_pair("04"))
    motion = np.linalg.norm(sitk.GetArrayFromImage(lungs["04"].displacement_field()), axis=-1)
    assert motion[(fixed >= 200) & (moving >= 200)].mean() <= 1


def test_the_exported_inverse_undoes_the_transform(lungs):
    result, fixed = lungs["04"], sitk.ReadImage(lung_pair("04")[0])
    inverse = sitk.DisplacementFieldTransform(sitk.Cast(result.displacement_field(on="moving"), sitk.sitkVectorFloat64))
    grid = fixed.GetSize(), fixed.GetOrigin(), fixed.GetSpacing(), fixed.GetDirection()
    missed = sitk.TransformToDisplacementField(
        sitk.CompositeTransform([inverse, result.transform]), sitk.sitkVectorFloat32, *grid
    )
    assert np.linalg.norm(sitk.GetArrayFromImage(missed), axis=-1)[sitk.GetArrayFromImage(fixed) > -950].mean() < 0.1


def test_a_follow_up_on_another_grid():
    images = real_data("lung-followup/baseline.mha"), real_data("lung-followup/followup.mha")
    result = gaussiandir.register(*images)
    assert landmark_error(result, "lung-followup/baseline.csv", "lung-followup/followup.csv") < 1.5


def test_mouse_brains_need_no_preset():
    result = gaussiandir.register(real_data("mouse-mri/mouse10.nii.gz"), real_data("mouse-mri/mouse15.nii.gz"))
    labels = {
        f"{role}_labels": real_data(f"mouse-mri/mouse{n}_labels.nii.gz") for role, n in (("fixed", 10), ("moving", 15))
    }
    assert gaussiandir.evaluate(result, **labels)["overlap"]["mean_dice"] > 0.84
    assert result.status != "failed"


def dice(result, fixed, moving):
    scores = gaussiandir.evaluate(result, fixed_labels=real_data(fixed), moving_labels=real_data(moving))
    assert scores["jacobian"]["folded_percent"] == 0
    assert result.status != "failed"
    return scores["overlap"]["mean_dice"]


@pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")
@pytest.mark.slow
def test_hearts():
    found = []
    for row in csv.DictReader(real_data("cardiac/pairs.csv").read_text().splitlines()):
        images = (real_data(f"cardiac/{row[role]}") for role in ("fixed", "moving"))
        result = gaussiandir.register(*images, threads=1)
        found.append(dice(result, f"cardiac/{row['fixed_labels']}", f"cardiac/{row['moving_labels']}"))
    assert np.mean(found) >= 0.85


@pytest.mark.slow
def test_two_people_s_brains_beat_greedy():
    result = gaussiandir.register(real_data("brain-mri/a.nii.gz"), real_data("brain-mri/b.nii.gz"), preset="brain-mri")
    assert dice(result, "brain-mri/a_labels.nii.gz", "brain-mri/b_labels.nii.gz") > 0.645


@pytest.mark.slow
def test_a_known_warp_of_one_modality_changes_the_result_by_that_warp():
    t1, pd = (sitk.ReadImage(real_data(f"t1-pd/{name}.nii.gz")) for name in ("t1", "pd"))
    random, warp = np.random.default_rng(0), sitk.BSplineTransformInitializer(pd, [4, 4, 3])
    warp.SetParameters(random.normal(0, 8, warp.GetNumberOfParameters()).tolist())
    plain, warped = (gaussiandir.register(t1, moving, preset="multimodal") for moving in (pd, sitk.Resample(pd, warp)))
    values = sitk.GetArrayFromImage(pd)[4:-4]
    head = random.choice(np.argwhere(values > np.percentile(values, 60)), 2000) + np.array([4, 0, 0])
    in_pd = np.array([pd.TransformIndexToPhysicalPoint(index[::-1].tolist()) for index in head])
    found = [warp.TransformPoint(point) for point in warped.fixed_to_moving(plain.moving_to_fixed(in_pd)).tolist()]
    error = np.linalg.norm(found - in_pd, axis=1).mean()
    print(f"mean error {error:.2f} mm")
    assert np.linalg.norm([warp.TransformPoint(point) for point in in_pd.tolist()] - in_pd, axis=1).mean() > 3
    assert error < 1
    assert plain.status == "ok"


def test_a_cone_beam_scan_is_found_in_its_planning_ct():
    result = gaussiandir.register(real_data("ct-cbct/cbct02-moved.nii.gz"), real_data("ct-cbct/ct.nii.gz"))
    # The clinic's own alignment gives 0.614.
    assert dice(result, "ct-cbct/cbct02-moved_labels.nii.gz", "ct-cbct/ct_labels.nii.gz") > 0.63
    assert result.report["choices"]["scans"] == "fixed cone-beam CT, moving CT; one contrast, one patient"


def test_a_thigh_keeps_its_volume_between_ct_and_mr():
    result = gaussiandir.register(real_data("ct-mr/sts034_ct.nii.gz"), real_data("ct-mr/sts034_mr_moved.nii.gz"))
    jacobian, tumour = result.jacobian(), np.loadtxt(real_data("ct-mr/sts034.csv"), delimiter=",", skiprows=1)
    assert np.mean([abs(jacobian.EvaluateAtPhysicalPoint(point) - 1) for point in tumour.tolist()]) < 0.1
    assert (result.status, result.report["settings"]["subjects"]) == ("ok", "same")


@pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")
def test_a_femur_at_the_edge_of_the_mr_lands_on_its_cortex():
    """Cortical bone is bright in CT and dark in MR, and the marrow inside it is bright in MR."""
    ct, mr = (real_data(f"ct-mr/sts006_{kind}.nii.gz") for kind in ("ct", "mr"))
    fixed, moving = sitk.ReadImage(ct), sitk.ReadImage(mr, sitk.sitkFloat32)
    warped = sitk.GetArrayFromImage(
        sitk.Resample(moving, fixed, gaussiandir.register(ct, mr).transform, sitk.sitkLinear, -1)
    )
    cortex = warped[(sitk.GetArrayViewFromImage(fixed) > 700) & (warped >= 0)]
    assert np.mean(cortex > 0.5 * np.percentile(warped, 99)) < 0.2


def test_two_contrasts_of_one_head_are_one_patient_s():
    result = gaussiandir.register(real_data("t1-pd/pd.nii.gz"), real_data("t1-pd/t1.nii.gz"), effort="fast")
    assert result.report["choices"]["scans"].endswith("two contrasts, one patient")


@pytest.mark.parametrize(
    ("fixed", "moving"),
    [("lung/dirlab01_T00", "lung/dirlab01_T50"), ("mouse-mri/mouse10", "mouse-mri/mouse15")],
    ids=["one patient", "two symmetric subjects"],
)
def test_a_mirrored_header_is_named(fixed, moving):
    image = sitk.ReadImage(real_data(f"{moving}.nii.gz"))
    image.SetDirection((np.diag([-1, 1, 1]) @ np.reshape(image.GetDirection(), (3, 3))).ravel())
    with pytest.warns(gaussiandir.RegistrationWarning) as caught:
        result = gaussiandir.register(real_data(f"{fixed}.nii.gz"), image, transform="rigid")
    assert "mirrored" in str(caught[0].message)
    assert result.status != "ok"


def test_fast_stays_within_a_tenth_of_a_millimetre(lungs):
    lists = "lung/dirlab04_T00.csv", "lung/dirlab04_T50.csv"
    fast = gaussiandir.register(*lung_pair("04"), preset="lung-ct", effort="fast")
    assert landmark_error(fast, *lists) < landmark_error(lungs["04"], *lists) + 0.1
    assert len(fast.gaussians) < 0.5 * len(lungs["04"].gaussians)


def test_two_patients_or_two_organs_fail_loudly():
    with pytest.warns(gaussiandir.RegistrationWarning):
        assert gaussiandir.register(*lung_pair("01", "02"), preset="lung-ct").status == "failed"
    with pytest.warns(gaussiandir.RegistrationWarning):
        assert gaussiandir.register(lung_pair("01")[0], real_data("brain-mri/a.nii.gz")).status == "failed"
