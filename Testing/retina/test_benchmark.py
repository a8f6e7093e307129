import csv
import gc
import json
import re
import weakref

import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from page_support import dom_of

import gaussiandir
from gaussiandir.commands.shell import main
from gaussiandir.errors import Cancelled, InputError
from gaussiandir.io import atomic
from gaussiandir.phantoms.fundus import phantom_pair
from gaussiandir.photograph import Matches, Photograph
from gaussiandir.retina.benchmark import files, run
from gaussiandir.retina.benchmark.run import overlap_ncc
from gaussiandir.retina.pipelines.alignment import Alignment

PAIR = phantom_pair(1, 384)
HEADER = "name,fixed,moving,fixed_points,moving_points,class\n"
MARKUP = "<script>document.title='run'</script>"


def write_pairs(folder, *rows):
    """Each row is a name, a moving photograph and a class."""
    for role in ("fixed", "moving"):
        cv2.imwrite(str(folder / f"{role}.png"), getattr(PAIR, role)[..., ::-1])
        points = getattr(PAIR, f"{role}_points")
        np.savetxt(folder / f"{role}.csv", points, delimiter=",", header="x (px),y (px)", comments="")
    cv2.imwrite(str(folder / "blank.png"), np.zeros_like(PAIR.fixed))
    (folder / "damaged.png").write_text("no picture")
    lines = (f"{name},fixed.png,{moving}.png,fixed.csv,moving.csv,{category}\n" for name, moving, category in rows)
    (folder / "pairs.csv").write_text(HEADER + "".join(lines))
    return folder


def knowing(fixed, moving, progress):
    points = np.mgrid[20:380:12, 20:380:12].reshape(2, -1).T.astype(float)
    points = points[fixed.shows(points) & moving.shows(PAIR.fixed_to_moving(points))]
    return Alignment(PAIR.fixed_to_moving, Matches(points, PAIR.fixed_to_moving(points)))


def crashing(*_):
    raise ZeroDivisionError(MARKUP)


def stand_ins(choice):
    if choice.settings.method == "retinaregnet":
        raise InputError("Download its model.")
    return knowing if choice.settings.method == "gaussian" else crashing


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    rows = ("S01", "moving", ""), ("P37", "blank", ""), ("=1+1", "damaged", "$\\x$ <b>"), ("other", "moving", "s")
    folder = write_pairs(tmp_path_factory.mktemp("benchmark"), *rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "load_pipeline", stand_ins)
        record = gaussiandir.benchmark_retina(folder, folder / "out", method="Gaussian, geoformer")
    return record, folder / "out"


@pytest.fixture
def quick(tmp_path, monkeypatch):
    """One pair in the current folder, with stand-in pipelines, and no time spent on NCC or the page."""
    monkeypatch.chdir(write_pairs(tmp_path, ("one", "moving", "")))
    monkeypatch.setattr(run, "load_pipeline", stand_ins)
    for name in ("box_plots", "curve_plots", "write_page"):
        monkeypatch.setattr(files, name, lambda *_, **__: None)
    monkeypatch.setattr(run, "overlap_ncc", lambda *_: 0.0)
    return tmp_path


def test_the_figures_are_those_of_the_saved_transform(finished):
    record, out = finished
    transform = sitk.ReadTransform(str(out / "gaussian/S01/transform.h5"))
    moved = np.array([transform.TransformPoint(point) for point in PAIR.fixed_points.tolist()])
    errors = np.linalg.norm(moved - PAIR.moving_points, axis=1)
    assert errors.max() < 0.5
    assert record["results"][0]["landmark_errors"] == pytest.approx(errors, abs=1e-3)
    assert float(table(out / "results.csv")[0]["mean_error"]) == pytest.approx(errors.mean(), abs=1e-3)
    assert json.loads((out / "benchmark.json").read_text()) == record
    assert gaussiandir.load(out / "gaussian/S01").report["fixed"]["path"] == str(out.parent / "fixed.png")


def test_every_kind_of_failure_is_counted_and_explained(finished):
    record, out = finished
    rows = table(out / "results.csv")
    assert [row["name"] for row in rows[::2]] == ["S01", "P37", "'=1+1", "other"]
    assert [row["status"] != "failed" for row in rows] == [True, False, False, False, False, False, True, False]
    for index, reason in (
        (1, "ZeroDivisionError"),
        (2, "No reliable match: the moving photograph is blank"),
        (4, "The moving photograph [withheld] is not a JPEG"),
    ):
        assert reason in rows[index]["reason"]
    assert sorted(path.name for path in out.glob("*/*")) == ["S01", "other"]

    before = np.linalg.norm(PAIR.fixed_points - PAIR.moving_points, axis=1).mean()
    first, second = record["summary"][:2]
    assert (first["failed"], first["auc_per_pair"], second["failed"], second["auc_per_pair"]) == (2, 0.5, 4, 0)
    assert (first["mean_error"], second["mean_error"]) == pytest.approx((before / 2, before), abs=0.2)
    groups = [(row["group"], row["pairs"]) for row in table(out / "summary.csv")[::2]]
    assert groups == [("All", "4"), ("Class S", "2"), ("Class P", "1"), ("Class $\\x$ <b>", "1")]


def test_the_page_is_self_contained_and_keeps_text_as_text(finished):
    page = (finished[1] / "index.html").read_text(encoding="utf-8")
    assert sorted(re.findall(r'(?:src|href)="(#|[^:"]*)', page)) == ["#", "#", "data", "data"]
    assert not re.search(r"<script|<b>|<link|url\(|@import", page)
    for text in ("not a medical device", "P37 has a wrong landmark", "6 of 8 registrations failed", "three methods"):
        assert text in page


@pytest.mark.slow
def test_a_browser_shows_markup_as_text(finished):
    dom = dom_of(finished[1] / "index.html")
    assert "<title>Retinal registration benchmark</title>" in dom
    assert MARKUP.replace("<", "&lt;").replace(">", "&gt;") in dom


def test_ncc_is_taken_where_both_show_retina():
    fixed, moving = Photograph(PAIR.fixed), Photograph(PAIR.moving)
    negative = Photograph(np.where(PAIR.fixed.any(axis=2, keepdims=True), 255 - PAIR.fixed, 0).astype(np.uint8))
    shifted = Photograph(np.pad(PAIR.fixed, [(0, 0), (96, 0), (0, 0)]))
    # The black surround, which the negative shares, would make this positive.
    assert overlap_ncc(fixed, negative, lambda points: points) < -0.99
    assert overlap_ncc(fixed, shifted, lambda points: points + np.array([96, 0])) > 0.99
    assert overlap_ncc(fixed, moving, lambda points: points + 1000) == 0


def test_the_first_run_is_not_timed_and_photographs_are_let_go(quick, monkeypatch):
    seen, alive, register = [], [], run.register_photographs

    def counting(pipeline, choice, fixed, moving, **options):
        alive.append(len({id(pixels()) for pixels in seen if pixels() is not None}))
        result = register(pipeline, choice, fixed, moving, **options)
        seen.extend([weakref.ref(fixed), weakref.ref(result)])
        result.report["timings"]["registration"] = len(alive)
        return result

    monkeypatch.setattr(run, "register_photographs", counting)
    gc.disable()
    try:
        write_pairs(quick, *((name, "moving", "") for name in "abc"))
        record = gaussiandir.benchmark_retina(".", "out", method="gaussian")
    finally:
        gc.enable()
    assert [row["seconds"] for row in record["results"]] == [2, 3, 4]
    assert alive[2:] == [0, 0]


def test_overwriting_replaces_the_whole_benchmark_or_none_of_it(quick, monkeypatch, capsys):
    command = ["retina", "benchmark", "pairs.csv", "--out", "out", "--method", "gaussian"]
    assert main([*command, "--method", "eyeliner"]) == 0
    assert "one, eyeliner: Unexpected" in capsys.readouterr().err
    (quick / "out/notes.txt").write_text("mine")
    write_pairs(quick, ("two", "moving", ""))
    before = contents(quick)

    def refused(*arguments):
        return main([*command, *arguments]) == 2 and contents(quick) == before and capsys.readouterr().err

    def full(*_):
        raise OSError(28, "No space left on device")

    assert "--overwrite" in refused()
    with pytest.raises(Cancelled):
        gaussiandir.benchmark_retina(
            ".", "out", method="gaussian", overwrite=True, cancel=lambda: any(quick.glob("out/.*/gaussian/two"))
        )
    with monkeypatch.context() as patch:
        patch.setattr(atomic, "_swap", full)
        assert "No space" in refused("--overwrite")
    (mine := quick / "out/gaussian/one/mine.txt").write_text("mine")
    before = contents(quick)
    assert "mine.txt would be lost" in refused("--overwrite")
    mine.unlink()
    assert main([*command, "--overwrite"]) == 0
    assert [path.name for path in quick.glob("out/*/*")] == ["two"]
    assert (quick / "out/notes.txt").exists()
    assert not (quick / "out/eyeliner").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (". --out out", "Download its model.\nTo go without retinaregnet"),
        (". --out out --method gaussian,sift", "cannot be 'sift'"),
        (". --out out --model m", "belongs to one method"),
        (". --out out --method geoformer --matcher m", "Only the eyeliner"),
        ("FIRE.7z --out out", "Unpack it"),
        ("nowhere --out out", "does not exist"),
        ("gaussian --out out", "neither a pairs.csv"),
        (". --out . --overwrite", "gaussian is in the way"),
        ("bad.csv --out out", r"line 2: .*gone\.png.*\n  line 3: .*different lengths.*\n  line 4: .*folder's name"),
    ],
)
def test_bad_input_is_refused_before_any_work(quick, capsys, arguments, message):
    (quick / "gaussian").mkdir()
    (quick / "short.csv").write_text("1,2\n3,4\n")
    rows = "a,fixed.png,gone.png,fixed.csv", "b,fixed.png,moving.png,short.csv", "../c,fixed.png,moving.png,fixed.csv"
    (quick / "bad.csv").write_text(HEADER + "".join(f"{row},moving.csv\n" for row in rows))
    before = contents(quick)
    assert main(["retina", "benchmark", *arguments.split()]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert contents(quick) == before


@pytest.mark.slow
def test_the_gaussian_method_on_fires_layout(tmp_path):
    pair, images, truth = phantom_pair(2), tmp_path / "FIRE/Images", tmp_path / "FIRE/Ground Truth"
    images.mkdir(parents=True)
    truth.mkdir()
    for number, pixels in enumerate((pair.fixed, pair.moving), 1):
        cv2.imwrite(str(images / f"A01_{number}.jpg"), pixels[..., ::-1])
    np.savetxt(truth / "control_points_A01_1_2.txt", np.hstack([pair.fixed_points, pair.moving_points]))
    overall, by_class = gaussiandir.benchmark_retina(tmp_path, tmp_path / "out", method="gaussian")["summary"]
    assert overall["mean_error"] < 1 < 50 < overall["unregistered_error"]
    assert by_class["group"] == "Class A"
