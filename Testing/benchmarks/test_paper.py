import json
import re

import numpy as np
import paper_measure
import pytest
import scoring
import SimpleITK as sitk
from compare import read_pairs
from matplotlib.image import imread
from paper import main
from paper_data import cases_at
from paper_measure import DICE, ERROR, ROUNDED, accuracy
from paper_pruning import randomly_pruned
from support import oblique_grid, real_data
from synthetic import KnownPair

import gaussiandir

COLUMNS = "name,fixed,moving,fixed_points,moving_points,fixed_labels,moving_labels,native_spacing"
FILES = "f.nii,m.nii,f.csv,m.csv,fl.nii,ml.nii"
TINY = {"lattice": 4, "batch_size": 256, "steps": 100, "translation_rate": 0.02, "field_spacing": 5, "window": 12}
OPTIONS = ["--preset", "paper-cardiac", "--set", *(f"{name}={value}" for name, value in TINY.items())]


@pytest.fixture(scope="module")
def known():
    shape, spacing = (18, 24, 30), (3.6, 3.2, 2.8)
    return KnownPair(oblique_grid(shape, spacing), oblique_grid(shape, spacing))


@pytest.fixture(scope="module")
def manifest(known, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for stem, image, points in (
        ("f", known.fixed, known.points),
        ("m", known.moving, known.fixed_to_moving(known.points)),
    ):
        sitk.WriteImage(image, folder / f"{stem}.nii")
        sitk.WriteImage((image > 300) + (image > 650), folder / f"{stem}l.nii")
        np.savetxt(folder / f"{stem}.csv", points, delimiter=",", header="x,y,z", comments="")
    (folder / "pairs.csv").write_text(f"{COLUMNS}\none,{FILES},1 1.5 2.5\ntwo,{FILES},1 1.5 2.5\n")
    return folder / "pairs.csv"


@pytest.fixture(scope="module")
def result(known):
    return gaussiandir.register(known.fixed, known.moving, preset="paper-cardiac", **TINY)


def table(folder, title):
    """A section's text, and its figures by line and column."""
    section = (folder / "results.md").read_text().split(f"## {title}\n")[1].split("##")[0]
    (_, *columns), _, *lines = (re.split(r" *\| *", line)[1:-1] for line in section.splitlines() if "|" in line)
    return section, {
        label: {column: float(cell.replace(",", "")) for column, cell in zip(columns, cells, strict=True) if cell}
        for label, *cells in lines
    }


@pytest.mark.slow
def test_the_command_runs_every_experiment(manifest, tmp_path):
    pytest.importorskip("torch")
    arguments = ["--cases", "two", "--seeds", "3", "--variant-cases", "one", "--variant-steps", "4"]
    eager = ["density_interval=20", "clone_threshold=1.5", "prune_threshold=0.3"]
    assert main([str(manifest), "--out", str(tmp_path), *arguments, *OPTIONS, *eager]) == 0
    text, preset = table(tmp_path, "The preset")
    assert "Cases: two. Seeds: 3." in text
    assert preset["mean"][ERROR] < 0.5 * preset["mean before"][ERROR]
    assert preset["mean"][DICE] > preset["mean before"][DICE]
    assert table(tmp_path, "Seeds")[1] == {"3": preset["mean"]}
    steps = table(tmp_path, "Steps")[1]
    assert steps["4000"]["fit, CPU s"] > steps["125"]["fit, CPU s"]
    assert len({line[ERROR] for line in table(tmp_path, "Neighbours")[1].values()}) > 3
    counts = {label: line["Gaussians"] for label, line in table(tmp_path, "Cloning and pruning")[1].items()}
    assert counts["cloning"] > counts["neither"] == 4**3 > counts["pruning"]
    pruning = table(tmp_path, "Random pruning")[1]
    assert pruning["0"] == preset["mean"]
    assert pruning["90"][ERROR] > 1.5 * pruning["0"][ERROR]
    text, variants = table(tmp_path, "Variants")
    assert "steps = 4" in text and "Cases: one. Seeds: 3." in text
    assert [line["parameters"] / 4**3 for line in variants.values()] == [7, 10, 9, 12, 12, 15]
    assert imread(tmp_path / "results.png").std() > 0


def test_an_interrupted_run_reports_its_whole_cases_and_goes_on(manifest, tmp_path, monkeypatch):
    measure, fitted = paper_measure.Bench.measure, []

    def interrupted_once(bench, pair, settings, shares):
        fitted.append(settings.seed)
        if len(fitted) == 4:
            raise KeyboardInterrupt
        return measure(bench, pair, settings, shares)

    monkeypatch.setattr(paper_measure.Bench, "measure", interrupted_once)
    command = [str(manifest), "--out", str(tmp_path), "--experiments", "preset", "--seeds", "0", "1", *OPTIONS]
    assert main(command) == 130
    text, lines = table(tmp_path, "The preset")
    assert "left out: two" in text and "two" not in lines
    assert main(command) == 0
    assert fitted == [0, 1, 0, 1, 1]
    assert "two" in table(tmp_path, "The preset")[1]
    assert main([*command, "steps=50", "--cases", "one"]) == 0
    assert len(json.loads((tmp_path / "results.json").read_text())["runs"]) == 6


def test_scores_agree_with_those_that_the_peers_get(manifest, result):
    ours = accuracy(cases_at(manifest).readers["one"](), result.mapping.whole())
    theirs = scoring.scores(read_pairs(manifest)[0], result.transform, ct=False)
    expected = [theirs[column] for column in ("error, mm", "rounded as published", "Dice")]
    assert [ours[ERROR], ours[ROUNDED], ours[DICE]] == pytest.approx(expected, abs=1e-3)


def test_pruning_nothing_gives_the_fitted_transform(known, result):
    transform, count = randomly_pruned(result, 0)
    assert count == len(result.gaussians)
    assert transform.map_points(known.points) == pytest.approx(result.fixed_to_moving(known.points), abs=1e-3)
    assert randomly_pruned(result, 0.75)[1] == round(count / 4)


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        (f"{COLUMNS}\na,{FILES},\n", ["--cases", "b"], "no case called 'b'. Choose from: a."),
        (f"{COLUMNS}\na,{FILES},\n", ["--set", "steps"], "Write NAME=VALUE"),
        (f"{COLUMNS}\na,{FILES},\n", ["--set", "stepz=4"], "Did you mean steps"),
        (f"{COLUMNS}\na,{FILES},\n", ["--seeds", "-1"], "seed cannot be -1"),
        (f"{COLUMNS}\na,{FILES},\na,{FILES},\n", [], "the same name"),
        (f"{COLUMNS}\na,{FILES},1 mm\n", [], "not three lengths"),
        (f"{COLUMNS}\na,{FILES},,,more\n", [], "is not a table"),
        (f"{COLUMNS}\na,lost-{FILES},\n", [], "lost-f.nii does not exist"),
        (f"{COLUMNS}\na,f.nii,m.nii,f.csv\n", [], "has no moving_points"),
        ("name,fixed,moving\na,f.nii,m.nii\n", [], "nothing to score by"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_bad_table_or_flag_is_explained_before_any_work(manifest, tmp_path, capsys, text, arguments, words):
    manifest.with_name("bad.csv").write_text(text)
    assert main([str(manifest.with_name("bad.csv")), "--out", str(tmp_path / "out"), *arguments]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("file", "data", "words"),
    [
        ("notes.txt", "", "holds no DIR-Lab cases"),
        ("notes.txt", "elsewhere", "does not exist"),
        ("Case1Pack.zip", "", "Unzip the files in it"),
        ("Case1Pack.zip", "Case1Pack.zip", "is not a table"),
    ],
)
def test_a_path_without_data_is_explained(tmp_path, capsys, file, data, words):
    (tmp_path / file).write_bytes(b"PK\x03\x04\xff\xfe")
    assert main([str(tmp_path / data), "--out", str(tmp_path / "out")]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", ["{", "[]", json.dumps({"format_version": 1, "data": "other", "coverage": {}, "before": {}, "runs": {}})]
)
def test_foreign_results_are_left_alone(manifest, tmp_path, capsys, text):
    (tmp_path / "results.json").write_text(text)
    assert main([str(manifest), "--out", str(tmp_path)]) == 2
    assert "Choose another --out" in capsys.readouterr().err
    assert (tmp_path / "results.json").read_text() == text


@pytest.mark.slow
def test_paper_lung_is_within_its_target_on_real_lungs(tmp_path):
    arguments = ["--out", str(tmp_path), "--experiments", "preset", "--seeds", "0"]
    assert main([str(real_data("lung/pairs.csv")), *arguments]) == 0
    assert table(tmp_path, "The preset")[1]["mean"][ERROR] <= 1.4
