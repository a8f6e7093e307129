"""Today's code goes on from what the release wrote: it reads its settings and models, and replaces its outputs."""

import csv
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from released_study import PHASES, RESULTS, SERIES, VOLUMES, figures, points_of, shell

import gaussiandir

FIXED, MOVING = (scan.image for scan in VOLUMES)


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def columns(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return set(next(csv.reader(file)))


def error(result, fixed, moving):
    """As a share of the motion."""
    start, true = points_of(fixed), points_of(moving)
    return np.linalg.norm(result.fixed_to_moving(start) - true) / np.linalg.norm(start - true)


class Replacing:
    """Checks that each file of a folder is written again, and that one of the user's stays."""

    def __init__(self, folder):
        self.folder, self.files = Path(folder), [name for name in files_in(folder) if not name.startswith(".")]

    def __enter__(self):
        self.started = {name: (self.folder / name).stat().st_mtime_ns for name in self.files}
        (self.folder / "notes.txt").write_text("mine")

    def __exit__(self, failure, *_):
        if failure is None:
            assert [name for name in self.files if (self.folder / name).stat().st_mtime_ns == self.started[name]] == []
            assert (self.folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", [name for name in RESULTS if name != "gaussian"])
def test_another_result_replaces_it_and_leaves_only_the_users_files(name, study):
    other = gaussiandir.load("gaussian")
    other.save("fresh")
    Path(name, "notes.txt").write_text("mine")
    before = files_in(name)
    with pytest.raises(gaussiandir.InputError, match="overwrite"):
        other.save(name)
    assert files_in(name) == before
    other.save(name, overwrite=True)
    # A phase's contours belong to its sequence.
    assert files_in(name) - {"contours.seg.nrrd", "labels.nrrd"} == {*files_in("fresh"), "notes.txt"}
    assert error(gaussiandir.load(name), *VOLUMES) < 0.3


def test_the_command_replaces_a_result_with_its_dicom(study):
    line = f"register {SERIES[0].image} {SERIES[1].image} --settings quick.toml --dicom --out plan"
    with Replacing("plan"):
        answers = shell(line, f"{line} --overwrite")
        assert [status for status, _ in answers.values()] == [2, 0]
    assert error(gaussiandir.load("plan"), *SERIES) < 0.3


@pytest.mark.parametrize("pattern", ["quick.toml", "gaussian/report.json", "presets/*.json"])
def test_its_settings_still_apply(pattern, moved_study):
    (file,) = Path().glob(pattern)
    stored = tomllib.loads(file.read_text()) if file.suffix == ".toml" else read_json(file)["settings"]
    chosen = {name: value for name, value in stored.items() if value not in (None, "auto") and name != "format_version"}
    result = gaussiandir.register(FIXED, MOVING, settings=file)
    assert {name: result.report["settings"][name] for name in chosen} == chosen
    assert error(result, *VOLUMES) < 0.3


def test_a_refinement_is_refined_again_and_keeps_its_pairs(study):
    earlier = [np.loadtxt(f"scans/{role}-guidance.csv", delimiter=",", skiprows=1) for role in ("fixed", "moving")]
    fixed, moving = points_of(VOLUMES[0])[:1], points_of(VOLUMES[1])[:1] - 1
    result = gaussiandir.register(FIXED, MOVING, refine="refined", fixed_guidance=fixed, moving_guidance=moving)
    assert len(result.report["fixed"]["guidance"]) == 3
    moved = result.fixed_to_moving(np.vstack([earlier[0], fixed]))
    np.testing.assert_allclose(moved, np.vstack([earlier[1], moving]), atol=0.5)


def test_dicom_is_exported_again_after_the_scans_have_moved(moved_study):
    scans = {"fixed": SERIES[0].image, "moving": SERIES[1].image}
    result, points = gaussiandir.load("plan"), points_of(SERIES[0])
    with Replacing("plan/dicom"):
        gaussiandir.export_dicom(result, "plan/dicom", overwrite=True, **scans)
    exported = gaussiandir.load("plan/dicom/registration.dcm", **scans)
    np.testing.assert_allclose(exported.fixed_to_moving(points), result.fixed_to_moving(points), atol=1e-3)


def test_contours_are_carried_as_before(study):
    stored, labels = read_json("contours/contours.json"), sitk.ReadImage("contours/labels.nrrd")
    with Replacing("contours"):
        summary = gaussiandir.carry_contours("plan", "export/RS.dcm", "contours", overwrite=True)
    assert set(stored) <= set(summary) and set(stored["files"]) <= set(summary["files"])
    assert set(stored["structures"][0]) <= set(summary["structures"][0])
    before, after = map(sitk.GetArrayFromImage, (labels, sitk.ReadImage(summary["files"]["labels"])))
    assert np.count_nonzero(before != after) < 0.02 * np.count_nonzero(before)


@pytest.mark.filterwarnings("ignore:7% of the integral dose")
def test_dose_is_carried_as_before(study, recorded):
    stored, headings = read_json("dose/dose.json"), columns("dose/dvh.csv")
    with Replacing("dose"):
        summary = gaussiandir.accumulate_dose(
            "plan", "export/RD.dcm", "dose", structures="export/RS.dcm", overwrite=True
        )
    assert set(stored) <= set(summary) and headings <= columns("dose/dvh.csv")
    for before, after in zip(stored["histograms"], summary["histograms"], strict=True):
        for key, value in before.items():
            assert after[key] == (pytest.approx(value, rel=0.01) if isinstance(value, float) else value), key
    for key, figure in figures(sitk.ReadImage(summary["files"]["image"])).items():
        assert figure == pytest.approx(recorded["dose"][key], rel=1e-4, abs=1e-4)


@pytest.mark.filterwarnings("ignore:7% of the integral dose", "ignore:No summation type")
def test_its_structures_and_dose_are_inputs(study, recorded):
    back = gaussiandir.carry_contours("plan", "contours/structures.dcm", "back")
    assert [each["name"] for each in back["structures"]] == ["Tumour"]
    summed = gaussiandir.accumulate_dose("plan", "export/RD.dcm", "sum", add="dose/dose.dcm", weights=[0.25, 0.5])
    total = figures(sitk.ReadImage(summed["files"]["image"]))["sums"]
    assert total == pytest.approx([0.75 * each for each in recorded["dose"]["sums"]], rel=1e-3)


def test_a_sequence_is_replaced(study):
    stored, headings = read_json("sequence/sequence.json"), columns("sequence/trajectories.csv")
    given = {"settings": "quick.toml", "contours": PHASES[0].labels, "points": PHASES[0].points}
    with Replacing("sequence"):
        summary = gaussiandir.register_sequence([each.image for each in PHASES], "sequence", overwrite=True, **given)
    assert set(stored) <= set(summary) and set(stored["phases"][1]) <= set(summary["phases"][1])
    assert headings <= columns("sequence/trajectories.csv")
    assert error(gaussiandir.load("sequence/phases/phase1"), *PHASES[:2]) < 0.3


def test_a_cohort_goes_on_in_its_folder(moved_study):
    headings = columns("cohort/summary.csv")
    Path("cohort/first/notes.txt").write_text("mine")
    summary = gaussiandir.run_cohort("pairs.csv", "cohort", settings="quick.toml", workers=0)
    assert [(pair["name"], pair["status"]) for pair in summary["pairs"]] == [("first", "ok")]
    assert summary["counts"]["ok"] == 1 and {"registered", "scored", "kept"} <= set(summary["this_run"])
    assert headings <= columns("cohort/summary.csv") and Path("cohort/first/notes.txt").read_text() == "mine"
    assert [name for name in files_in("cohort") if "changed" in name] == []
    assert error(gaussiandir.load("cohort/first"), *VOLUMES) < 0.3


def test_a_benchmark_is_replaced(study):
    stored = read_json("benchmark/benchmark.json")
    headings = {name: columns(f"benchmark/{name}") for name in ("results.csv", "summary.csv")}
    with Replacing("benchmark"):
        found = gaussiandir.benchmark_retina("eyes.csv", "benchmark", method=["gaussian"], overwrite=True)
    assert set(stored) <= set(found)
    assert all(headings[name] <= columns(f"benchmark/{name}") for name in headings)


def test_a_validation_is_replaced(study):
    stored = read_json("validation/validation.json")
    with Replacing("validation"):
        found = gaussiandir.validate_dense(FIXED, "validation", warp=1, prealign="none", overwrite=True)
    assert set(stored) <= set(found)


def test_its_model_registers_as_before_and_replaces_a_large_result(study, recorded):
    model = read_json("dense/report.json")["model"]
    options = {"model": "model.safetensors", "prealign": "affine", "storage": "ome-zarr", "overwrite": True}
    result = gaussiandir.register_dense(FIXED, MOVING, "large", **options)
    assert {key: result.report["model"][key] for key in model} == model
    moved = result.fixed_to_moving(points_of(VOLUMES[0]))
    np.testing.assert_allclose(moved, recorded["results"]["dense"]["fixed_to_moving"], atol=0.5)


def test_its_model_is_tuned_further_and_replaced(study):
    Path("start.safetensors").write_bytes(weights := Path("model.safetensors").read_bytes())
    brief = {"steps": 1, "patch": 24, "batch_size": 1, "prealign": "none"}
    notes = gaussiandir.train_dense(FIXED, "model.safetensors", fine_tune="start.safetensors", overwrite=True, **brief)
    assert notes["fine_tuned_from"] == read_json("dense/report.json")["model"]["checksum"]
    assert Path("model.safetensors").read_bytes() != weights
