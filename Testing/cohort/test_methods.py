import numpy as np
import pytest
import SimpleITK as sitk
from cohort_support import did, row, statuses
from PIL import Image

import gaussiandir
from gaussiandir.phantoms.fundus import phantom_pair


def test_photographs_need_no_method_and_two_eyes_get_no_transform(study):
    pair = phantom_pair(size=384)
    for name, pixels in {"f": pair.fixed, "m": pair.moving, "other": phantom_pair(5, size=384).fixed}.items():
        Image.fromarray(pixels).save(study.folder / f"{name}.PNG")
    for name, points in {"f": pair.fixed_points, "m": pair.moving_points}.items():
        np.savetxt(study.folder / f"{name}.csv", points, delimiter=",", header="x,y", comments="")
    study.lists("eye,f.PNG,m.PNG,f.csv,m.csv", "two,f.PNG,other.PNG")
    with pytest.raises(gaussiandir.InputError, match="photographs"):
        gaussiandir.run_cohort(study.manifest, study.out, preset="lung-ct")
    for expected in ({"registered": 2}, {"kept": 2}):
        with pytest.warns(gaussiandir.RegistrationWarning, match="1 of 2"):
            summary = gaussiandir.run_cohort(study.manifest, study.out, workers=0)
        assert (did(summary), statuses(summary)) == (expected, ["ok", "failed"])
    transform = sitk.ReadTransform(study.out / "eye/transform.h5")
    moved = np.array([transform.TransformPoint(point.tolist()) for point in pair.fixed_points])
    error = np.linalg.norm(moved - pair.moving_points, axis=1).mean()
    assert error < 1
    assert (summary["pairs"][0]["landmark_error"], summary["pairs"][0]["unit"]) == (
        pytest.approx(error, abs=0.01),
        "px",
    )
    assert not (study.out / "two").exists()


@pytest.mark.slow
def test_the_dense_network_replaces_another_methods_result(study):
    study.lists(row("a")).run()
    summary = gaussiandir.run_cohort(study.manifest, study.out, method="dense", prealign="none", workers=0, threads=1)
    assert (did(summary), gaussiandir.load(study.out / "a").report["method"]) == ({"registered": 1}, "dense")
    assert study.error("a") == pytest.approx(summary["pairs"][0]["landmark_error"], abs=1e-3)
    assert study.error("a") < 0.5 * summary["pairs"][0]["landmark_error_before"]
    assert not (study.out / "a/gaussians.npz").exists()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dense", "geoformer"])
def test_a_mistyped_model_leaves_the_earlier_run_as_it_was(study, method):
    study.lists(row("a")).run()
    table = study.table()
    with pytest.raises(gaussiandir.InputError, match="typo"):
        gaussiandir.run_cohort(study.manifest, study.out, method=method, model="typo.safetensors", workers=0)
    assert study.table() == table and study.error("a") < 1
