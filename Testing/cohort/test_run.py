import numpy as np
import pytest
import SimpleITK as sitk
from cohort_support import BRIEF, did, known_pair, row, statuses

import gaussiandir
from gaussiandir import Cancelled, InputError, RegistrationWarning
from gaussiandir.cohort import task


def test_each_pair_gets_its_own_transform_and_the_scores_that_itk_gives(study):
    heard = []
    summary = study.run(progress=lambda fraction, _: heard.append(fraction))
    assert (statuses(summary), did(summary)) == (["ok", "ok"], {"registered": 2})
    assert heard == sorted(heard) and {0, 0.5, 1} == set(heard)
    for line in study.table():
        name, pair = line["name"], known_pair(line["name"])
        assert study.error(name) < 0.3 * float(line["landmark_error_before"])
        assert float(line["landmark_error"]) == pytest.approx(study.error(name), abs=1e-3)
        transform, overlap = (
            sitk.ReadTransform(study.out / name / "transform.h5"),
            sitk.LabelOverlapMeasuresImageFilter(),
        )
        overlap.Execute(pair.fixed > 600, sitk.Resample(pair.moving > 600, transform, sitk.sitkNearestNeighbor))
        assert float(line["dice"]) == pytest.approx(overlap.GetDiceCoefficient(), abs=1e-3)


def test_a_result_is_what_register_gives_without_the_ground_truth(study):
    sitk.WriteImage(known_pair("a").fixed > 0, mask := study.folder / "mask.nrrd")
    study.lists(row("a") + ",mask.nrrd", header=study.manifest.read_text().split()[0] + ",Fixed mask").run(threads=1)
    images = (study.folder / f"a_{role}.nrrd" for role in ("fixed", "moving"))
    alone, points = gaussiandir.register(*images, fixed_mask=mask, threads=1, **BRIEF), known_pair("a").points
    assert np.allclose(
        gaussiandir.load(study.out / "a").fixed_to_moving(points), alone.fixed_to_moving(points), atol=1e-4
    )


def test_bad_rows_are_named_and_the_rest_finish(study):
    (study.folder / "cut.nrrd").write_bytes((study.folder / "a_fixed.nrrd").read_bytes()[:900])
    bad = {
        "absent,no.nrrd,a_moving.nrrd": "no.nrrd, does not exist",
        "cut,cut.nrrd,a_moving.nrrd": "cut.nrrd",
        "zero,a_\0.nrrd,a_moving.nrrd": "does not exist",
        "half,a_fixed.nrrd,a_moving.nrrd,a_fixed.csv": "points",
        "unscored,a_fixed.nrrd,a_moving.nrrd,cut.nrrd,a_moving.csv": "registered, but not scored",
        row("b", "ABSENT"): "Line 2 already",
        row("b", "Summary.csv"): "beside the results",
    }
    study.lists(*bad, row("b"))
    with pytest.warns(RegistrationWarning, match="7 of 8 pairs"):
        gaussiandir.run_cohort(study.folder, study.out, workers=0, identifiers=True, **BRIEF)
    *errors, last = study.table()
    for number, (line, cause) in enumerate(zip(errors, bad.values(), strict=True), 2):
        assert (line["status"], line["line"], line["landmark_error"]) == ("error", str(number), "")
        assert cause in line["message"]
    assert last["status"] == "ok" and study.error("b") < 1
    assert {path.parent.name for path in study.out.glob("*/transform.h5")} == {"b", "unscored"}


def test_a_failed_pair_is_never_scored_as_if_it_were_good(study, monkeypatch):
    def register(fixed, usual=task.register, **options):
        result = usual(fixed, **options)
        result.report["status"] = "failed" if fixed.name.startswith("b") else "ok"
        return result

    monkeypatch.setattr(task, "register", register)
    good, failed = study.run()["pairs"]
    assert "failed result" in failed["message"] and not good["message"]
    assert "2 of 2, of which 1 failed" in (study.out / "index.html").read_text(encoding="utf-8")


def test_names_stay_inside_the_folder_and_stay_text(study, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    study.out.mkdir()
    (study.out / "link").symlink_to(elsewhere)
    names = ["../up", str(tmp_path / "absolute"), r"..\up", "..", ".cohort", "link", "@SUM(A1)/x", "=1+1"]
    study.lists(*(row("a", name) for name in names))
    before = set(tmp_path.rglob("*"))
    assert statuses(study.run()) == ["error"] * 7 + ["ok"]
    assert all(study.out in path.parents for path in set(tmp_path.rglob("*")) - before)
    assert [line["name"] for line in study.table()][-2:] == ["'@SUM(A1)/x", "'=1+1"]
    assert study.error("=1+1", like="a") < 1


def test_what_the_cohort_did_not_write_is_left_alone(study):
    (study.out / "a").mkdir(parents=True)
    for name in ("a/transform.h5", "summary.csv"):
        (study.out / name).write_text("mine")
    with pytest.raises(InputError, match=r"summary\.csv is in the way"):
        study.run()
    (study.out / "summary.csv").rename(study.out / "old.csv")
    assert statuses(study.run()) == ["error", "ok"]
    assert [(study.out / name).read_text() for name in ("a/transform.h5", "old.csv")] == ["mine", "mine"]


def test_a_result_that_may_be_replaced_cannot_be_an_input(study):
    study.lists(row("a")).run()
    with pytest.raises(InputError, match="Line 3 takes"):
        study.lists(row("a"), "next,b_fixed.nrrd,out/a/warped.nii.gz").run(seed=1)
    assert (study.out / "a/warped.nii.gz").exists()


def test_cancelling_keeps_the_finished_pairs_and_says_what_is_left(study):
    with pytest.raises(Cancelled):
        study.run(cancel=(study.out / "a").exists)
    assert [line["status"] for line in study.table()] == ["ok", "pending"]
    assert "unfinished" in (study.out / "index.html").read_text(encoding="utf-8")
    assert did(study.run()) == {"kept": 1, "registered": 1}


def test_a_second_run_in_the_same_folder_is_refused(study):
    def intrude(*_):
        with pytest.raises(InputError, match="Another job"):
            study.run()
        raise Cancelled

    with pytest.raises(Cancelled):
        study.run(progress=lambda fraction, _: fraction and intrude())
    assert study.error("a") < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "demons"}, "demons"),
        ({"preset": "lungs"}, "lung-ct"),
        ({"stepz": 3}, "stepz"),
        ({"model": "mine.safetensors"}, "does not take a model"),
        ({"method": "dense", "preset": "lung-ct"}, "Presets belong"),
        ({"backend": "numba", "shape": "rotated"}, "only isotropic"),
        ({"workers": -1}, "workers"),
        ({"memory": "lots"}, "amount of memory"),
        ({"scheduler": "nonsense"}, "its own workers"),
        ({"scheduler": "nonsense", "workers": None}, "not the address"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(study, options, message):
    with pytest.raises(InputError, match=message):
        study.run(**options)
    assert not study.out.exists()
