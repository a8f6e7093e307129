"""The workflow and its commands, on one generated pair. SimpleITK gives the independent answers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import gaussiandir
from gaussiandir.commands.shell import main
from gaussiandir.phantoms.fundus import phantom_pair

MEMBERS = {"transform.h5", "report.json", "warped.png", "checkerboard.png", "mosaic.png", "matches.png", "matches.csv"}
POINTS = "--fixed-points fixed.csv --moving-points moving.csv"


def write(pixels, path):
    sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=pixels.ndim == 3), path)


def read(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def resampled(path, interpolator=sitk.sitkLinear, onto=None):
    image, transform = sitk.ReadImage(path), sitk.ReadTransform("result/transform.h5")
    image.SetSpacing((1, 1))
    return sitk.GetArrayFromImage(sitk.Resample(image, onto or sitk.Image(512, 470, 1), transform, interpolator))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def eye():
    return phantom_pair(1, 512, 0.2, 8)


@pytest.fixture(scope="module")
def made(eye, tmp_path_factory):
    """An 8-bit and a 16-bit photograph of different sizes, their landmarks and masks, and the saved result."""
    folder = tmp_path_factory.mktemp("retina")
    photographs = {"fixed": eye.fixed[:470], "moving": eye.moving[:, :490].astype(np.uint16) * 257}
    for role, pixels in photographs.items():
        points = getattr(eye, f"{role}_points")
        write(pixels, folder / f"{role}.png")
        np.savetxt(folder / f"{role}.csv", points, delimiter=",", header="x (px),y (px)", comments="")
        mask = np.zeros(pixels.shape[:2], np.uint8)
        for point in points.round().astype(int).tolist():
            cv2.circle(mask, point, 12, 3, cv2.FILLED)
        write(mask, folder / f"{role}_mask.png")
    result = gaussiandir.register_retina(folder / "fixed.png", photographs["moving"], threads=1)
    result.save(folder / "result")
    return folder, result


@pytest.fixture
def run(made, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(shutil.copytree(made[0], tmp_path / "here"))

    def run(command, status=0):
        assert main(command.split()) == status
        return "".join(capfd.readouterr())

    return run


def test_the_saved_transform_takes_fixed_pixels_to_moving_ones(eye, run):
    transform = sitk.ReadTransform("result/transform.h5")
    mapped = np.array([transform.TransformPoint(point) for point in eye.fixed_points.tolist()])
    assert np.linalg.norm(mapped - eye.moving_points, axis=1).mean() < 1
    assert set(contents("result")) == MEMBERS
    report = json.loads(Path("result/report.json").read_text())
    assert (report["status"], report["kind"], report["unit"], report["threads"]) == ("ok", "retina", "px", 1)
    assert 0 < report["timings"]["registration"] <= report["timings"]["total"]
    table = np.genfromtxt("result/matches.csv", delimiter=",", names=True)
    start, end = (np.column_stack([table[f"{role}_x"], table[f"{role}_y"]]) for role in ("fixed", "moving"))
    assert len(table) == report["matches"]
    assert np.median(np.linalg.norm(eye.fixed_to_moving(start) - end, axis=1)) < 2


def test_the_warped_photograph_comes_from_the_saved_transform(made, run):
    warped = read("result/warped.png")
    assert warped.dtype == np.uint16
    np.testing.assert_allclose(warped.astype(int), resampled("moving.png"), atol=2)
    for result in (made[1], gaussiandir.load("result")):
        np.testing.assert_array_equal(sitk.GetArrayFromImage(result.warped), warped, strict=True)


def test_the_checkerboard_takes_squares_in_turn(run):
    board, fixed = read("result/checkerboard.png"), read("fixed.png")
    np.testing.assert_array_equal(board[208:260, 208:260], fixed[208:260, 208:260])
    square = np.s_[208:260, 260:312]
    assert np.corrcoef(board[square].ravel(), read("result/warped.png")[square].ravel())[0, 1] > 0.9999
    assert (board[square] != fixed[square]).mean() > 0.5


def test_the_mosaic_holds_both_photographs_at_its_offset(made, run):
    mosaic, (left, top) = read("result/mosaic.png"), made[1].report["mosaic"]["offset"]
    canvas = sitk.Image(mosaic.shape[1], mosaic.shape[0], sitk.sitkUInt8)
    canvas.SetOrigin((-left, -top))
    fixed, moving = np.zeros_like(mosaic), resampled("moving.png", onto=canvas) / 257
    fixed[top : top + 470, left : left + 512] = read("fixed.png")
    wide = sitk.Image(900, 900, sitk.sitkUInt8)
    wide.SetOrigin((-200, -200))
    whole = resampled("moving.png", onto=wide) / 257
    assert (moving[..., 0] > 30).sum() == pytest.approx((whole[..., 0] > 30).sum(), rel=0.001)
    for own, other in ((fixed, moving), (moving, fixed)):
        alone = cv2.erode(((own[..., 0] > 30) & (other[..., 0] == 0)).astype(np.uint8), np.ones((9, 9))) > 0
        assert alone.sum() > 10_000
        assert np.corrcoef(mosaic[alone][:, 1], own[alone][:, 1])[0, 1] > 0.99


def test_warp_carries_photographs_masks_and_points(eye, run):
    run("warp result moving.png --out warped.TIFF")
    np.testing.assert_allclose(read("warped.TIFF").astype(int), read("result/warped.png"), atol=1)
    run("warp result moving_mask.png --labels --out mask.png")
    assert (read("mask.png") != resampled("moving_mask.png", sitk.sitkNearestNeighbor)).sum() <= 2
    run("warp result fixed_mask.png --labels --to moving --out back.nrrd")
    assert (read("back.nrrd") != read("moving_mask.png")).sum() < 0.15 * (read("moving_mask.png") > 0).sum()
    run("warp result fixed.png --to moving --out back.jpg")
    assert read("back.jpg").shape == read("moving.png").shape
    run("warp result moving.csv --out back.csv")
    np.testing.assert_allclose(np.loadtxt("back.csv", delimiter=",", skiprows=1), eye.fixed_points, atol=2)


def test_a_mask_is_recognised(run):
    run("warp result moving_mask.png --out mask.png")
    assert np.array_equal(np.unique(read("mask.png")), np.unique(read("moving_mask.png")))


def test_evaluate_speaks_of_pixels(run):
    shown = run(f"evaluate result {POINTS} --fixed-labels fixed_mask.png --moving-labels moving_mask.png")
    assert "px before" in shown and "label 3" in shown and "mm" not in shown and "voxel" not in shown
    scores = json.loads(run(f"evaluate result {POINTS} --json --picture p.png --moving moving.png"))
    assert scores["unit"] == "px" and scores["landmark_error"]["mean"] < 1 and read("p.png").std() > 0
    colours = {f"{role}_labels": (read(f"{role}_mask.png")[..., None] > 0) * [1, 0, 2] for role in ("fixed", "moving")}
    assert gaussiandir.evaluate(gaussiandir.load("result"), **colours)["overlap"]["labels"]["65538"]["dice"] > 0.9


def test_export_gives_the_field_in_pixels(eye, run):
    run("export result --field field.nrrd --inverse-field inverse.nrrd --jacobian jacobian.nrrd")
    np.testing.assert_allclose(read("field.nrrd")[250, 240], eye.fixed_to_moving([240, 250]) - [240, 250], atol=1)
    assert read("inverse.nrrd").shape == (512, 490, 2) and read("jacobian.nrrd").min() > 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("warp result fixed.png --out a.png", "moving photograph measures 490×512"),
        ("warp result moving.png --out a.jpg", "no uint16"),
        ("warp result moving.png --out a.gif", "Use .png"),
        ("warp result moving_mask.png --labels --out a.jpg", "blur the labels"),
        ("warp result moving.png --reference fixed.png --out a.png", "Leave the reference out"),
        ("warp result moving.png --out result/mosaic.png --overwrite", "would be lost"),
        ("warp result mm.csv --out a.csv", "is not in pixels"),
        ("evaluate result --picture result/warped.png --overwrite", "would be lost"),
        ("evaluate result --picture moving.png --moving moving.png --overwrite", "would be lost"),
        ("retina register fixed.png moving.png --out result", "--overwrite"),
        ("retina register fixed.png result/warped.png --out result --overwrite", "would be lost"),
        ("retina register fixed.png moving.png --out a --model m", "uses no model"),
        ("retina register fixed.png moving.png --out a --method sift", "one of gaussian"),
    ],
)
def test_bad_input_changes_nothing(run, command, message):
    Path("mm.csv").write_text("x (mm),y (mm)\n1,2\n")
    before = sorted(Path().iterdir()), contents("result")
    assert message in run(command, status=2)
    assert (sorted(Path().iterdir()), contents("result")) == before


def test_no_reliable_match_keeps_an_earlier_result(run):
    Image.new("RGB", (300, 300)).save("blank.jpg")
    before = contents("result")
    assert "no reliable match" in run("retina register fixed.png blank.jpg --out result --overwrite", status=3)
    assert contents("result") == before


def test_a_loaded_result_saves_the_same_and_inverts(eye, made, run):
    gaussiandir.load("result").save("again")
    changed = {name for name, held in contents("again").items() if held != contents("result")[name]}
    assert changed <= {"transform.h5", "report.json"}  # Each report has an id of its own.
    assert gaussiandir.load("again").report == gaussiandir.load("result").report
    made[1].inverse().save("again", overwrite=True)
    assert set(contents("again")) == MEMBERS - {"checkerboard.png", "mosaic.png", "matches.png"}
    inverse = gaussiandir.load("again")
    np.testing.assert_allclose(inverse.fixed_to_moving(eye.moving_points), eye.fixed_points, atol=2)
    np.testing.assert_allclose(inverse.medium.matches.fixed, made[1].medium.matches.moving, atol=1e-3)
    assert inverse.warped.GetSize() == (490, 512)


def test_kinds_of_result_replace_each_other(made, registered, run):
    Path("result/notes.png").write_text("mine")
    registered.save("result", overwrite=True)
    assert set(contents("result")) == {"transform.h5", "warped.nii.gz", "gaussians.npz", "report.json", "notes.png"}
    made[1].save("result", overwrite=True)
    assert set(contents("result")) == MEMBERS | {"notes.png"}


def test_the_command_takes_a_grey_floating_point_slice(run):
    write(read("moving.png")[..., 1] / np.float32(65535), "moving.nrrd")
    shown = run("retina register fixed.png moving.nrrd --out result --overwrite --threads 1 --quiet")
    assert "Matches" in shown and " px" in shown and "mm" not in shown
    warped = sitk.GetArrayFromImage(gaussiandir.load("result").warped)
    np.testing.assert_allclose(warped, resampled("moving.nrrd"), atol=1e-4)


@pytest.mark.slow
def test_the_default_method_never_loads_torch(run):
    code = "from gaussiandir.commands.shell import main; import sys; sys.exit(main() or 'torch' in sys.modules)"
    command = ["retina", "register", "fixed.png", "moving.png", "--out", "again"]
    assert subprocess.run([sys.executable, "-c", code, *command]).returncode == 0


def test_cancelling(eye):
    with pytest.raises(gaussiandir.Cancelled):
        gaussiandir.register_retina(eye.fixed, eye.moving, cancel=iter([False] * 3 + [True]).__next__)
