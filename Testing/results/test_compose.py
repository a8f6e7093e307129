"""Chains of results, against SimpleITK's composite transform."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from foreign_support import GRID, in_turn, scan, spline, turn, written
from radiotherapy_support import FIXED_GRID, Scene
from reg_support import inner_points, moved_by
from support import oblique_grid
from synthetic import random_transform, rigid

import gaussiandir
from gaussiandir import InputError, Result
from gaussiandir.commands.shell import main
from gaussiandir.geometry.transform import Transform, apply
from gaussiandir.geometry.unfold import folded_cells
from gaussiandir.io.images.itk import volume_of
from gaussiandir.results.report import Report, describe_scan

WIDE = oblique_grid((20, 26, 28), (2.6, 2.4, 2.3), (-8, 12, 3))
GRIDS = {"a": GRID, "b": WIDE, "c": WIDE, "d": GRID}
POINTS = inner_points(GRID)
pytestmark = pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")


def link(name, transform=None, **report):
    """The saved result from the scan of the name's first letter to that of its second."""
    scans = [describe_scan(f"{each}.nrrd", GRIDS[each], volume_of(sitk.ReadImage(f"{each}.nrrd"))) for each in name[:2]]
    transform = transform or random_transform(GRIDS[name[0]], 0.3, seed=ord(name[0]))
    Result(transform, Report.of("gaussian", *scans).entries | report).save(name)
    return sitk.ReadTransform(f"{name}/transform.h5")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, grid in GRIDS.items():
        written(scan(grid, ord(name)), f"{name}.nrrd")


def shell(command):
    return main(command.split())


def test_three_links_give_a_normal_result():
    true = in_turn(link("ab"), link("bc"), link("cd", status="doubtful", warnings=["Look at it."]))
    assert shell("compose ab bc cd --out ad") == 0
    result = gaussiandir.load("ad")
    np.testing.assert_allclose(
        moved_by(sitk.ReadTransform("ad/transform.h5"), POINTS), moved_by(true, POINTS), atol=0.06
    )
    np.testing.assert_allclose(result.moving_to_fixed(moved_by(true, POINTS)), POINTS, atol=0.1)
    landed = POINTS[GRID.contains(moved_by(true, POINTS))]
    np.testing.assert_allclose(result.inverse().fixed_to_moving(moved_by(true, landed)), landed, atol=0.15)
    assert (result.status, result.warnings) == ("doubtful", ["Link 3: Look at it."]) and result.facts.method.is_ours
    once = sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage("d.nrrd"), scan(), true, defaultPixelValue=np.nan))
    assert np.nanmax(np.abs(sitk.GetArrayFromImage(result.warped) - once)) < 0.01
    assert str(Path.cwd()) not in Path("ad/report.json").read_text()
    assert shell("report ad") == 0 and "Composed of" in Path("ad/report.html").read_text("utf-8")


def test_a_composed_result_can_be_refined():
    link("ab"), link("bc")
    composed, start = gaussiandir.compose("ab", "bc"), GRID.centre[None]
    end = composed.fixed_to_moving(start) + 1
    guidance = {"fixed_guidance": start, "moving_guidance": end}
    refined = gaussiandir.register("a.nrrd", "c.nrrd", refine=composed, steps=20, levels=1, **guidance)
    np.testing.assert_allclose(refined.fixed_to_moving(start), end, atol=0.5)


def test_links_that_do_not_meet_are_refused_with_what_would_fit(capfd):
    forward, backward = link("ab"), link("cb")
    link("bc"), link("cd")
    for links, advice in (("ab cb", "link 2 inverted"), ("bc ab", "opposite order"), ("ab cd", "--same-space")):
        assert shell(f"compose {links} --out out") == 2 and not Path("out").exists()
        error = capfd.readouterr().err
        assert "do not meet" in error and advice in error
    assert "taken to meet" in gaussiandir.compose("ab", "cd", same_space=True).warnings[0]
    assert shell("compose ab cb --invert 2 --out ac") == 0
    found = gaussiandir.load("ac").fixed_to_moving(POINTS)
    np.testing.assert_allclose(moved_by(backward, found), moved_by(forward, POINTS), atol=0.08)
    assert shell("compose ab bc --out ab --overwrite") == shell("compose ab bc --invert 3 --out out") == 2
    with pytest.raises(InputError, match="input"):
        gaussiandir.compose("ab", "bc").save("bc", overwrite=True)


def test_linear_links_give_a_linear_result():
    first, second = rigid((5, 0, 20), (1, 2, 3)), rigid((0, -9, 4), (4, 0, -2)) @ np.diag([1.01, 1, 0.99, 1])
    link("ab", Transform.linear(first, GRID)), link("cb", Transform.linear(second, WIDE))
    assert shell("compose ab cb --invert 2 --out ac") == 0
    saved = sitk.ReadTransform("ac/transform.h5")
    assert saved.IsLinear() and gaussiandir.load("ac").facts.is_linear
    np.testing.assert_allclose(moved_by(saved, POINTS), apply(np.linalg.inv(second) @ first, POINTS), atol=1e-9)


def test_a_failed_link_is_refused_or_fails_the_chain():
    link("ab", status="failed"), link("bc")
    assert shell("compose ab bc --out ac") == 2 and not Path("ac").exists()
    assert shell("compose ab bc --out ac --use-failed") == 0
    assert json.loads(Path("ac/report.json").read_text())["status"] == "failed"


def test_other_programs_transforms_are_links_and_stay_unchecked(capfd):
    bend = spline(grid=WIDE)
    written(turn(), "turn.tfm"), written(bend, "bend.h5")
    true = in_turn(link("ab"), bend, turn().GetInverse())
    assert shell("compose ab bend.h5 turn.tfm --invert 3 --out out") == 0
    assert "not checked" in capfd.readouterr().out
    result = gaussiandir.load("out")
    np.testing.assert_allclose(result.fixed_to_moving(POINTS), moved_by(true, POINTS), atol=0.06)
    assert not result.facts.method.is_ours and any("could not be checked" in each for each in result.warnings)
    assert shell("warp out a.nrrd --to moving --out w.nrrd") == 2
    assert shell("warp out a.nrrd --to moving --moving c.nrrd --out w.nrrd") == 0
    assert shell("report out --moving c.nrrd") == 0

    unplaced = gaussiandir.compose("turn.tfm", "bend.h5")
    covered = POINTS[WIDE.contains(moved_by(turn(), POINTS))]
    np.testing.assert_allclose(unplaced.fixed_to_moving(covered), moved_by(in_turn(turn(), bend), covered), atol=0.06)


def test_a_file_that_lies_elsewhere_does_not_meet():
    link("ab"), written(spline(grid=GRID.moved(rigid(shift=(500, 0, 0)))), "far.h5")
    with pytest.raises(InputError, match="do not meet"):
        gaussiandir.compose("ab", "far.h5")


def test_the_folds_of_a_link_stay_and_forbid_its_inverse():
    written(true := spline(30), "folds.h5"), written(turn(), "turn.tfm")
    result = gaussiandir.compose("folds.h5", "turn.tfm", fixed="a.nrrd")
    np.testing.assert_allclose(result.fixed_to_moving(POINTS), moved_by(in_turn(true, turn()), POINTS), atol=0.1)
    assert result.status == "doubtful" and result.report["jacobian"]["folded_percent"] > 1
    with pytest.raises(InputError, match="Link 2 folds"):
        gaussiandir.compose("turn.tfm", "folds.h5", invert=2)


def test_links_that_do_not_fold_give_a_chain_that_does_not():
    rough = {name: random_transform(GRIDS[name[0]], 0.6, seed=ord(name[0])) for name in ("ab", "bc")}
    true = in_turn(*(link(name, transform) for name, transform in rough.items()))
    result = gaussiandir.compose("ab", "bc")
    assert result.status == "ok" and not folded_cells(result.mapping.transform.field.array, 1e-6).any()
    assert np.linalg.norm(result.fixed_to_moving(POINTS) - moved_by(true, POINTS), axis=1).mean() < 0.05


def test_a_reg_file_is_a_link_whose_direction_its_neighbour_tells():
    scene = Scene(Path.cwd())
    gaussiandir.export_dicom(scene.shifted((3, 2, 1)), "dicom")
    result = scene.known()
    result.facts.scan("moving").series = gaussiandir.list_series(scene.moving)[0]["uid"]
    with pytest.raises(InputError, match="Link 2 runs the other way"):
        gaussiandir.compose(result, "dicom/registration.dcm")
    points = inner_points(FIXED_GRID)
    found = gaussiandir.compose(result, "dicom/registration.dcm", invert=[2]).fixed_to_moving(points)
    np.testing.assert_allclose(found, result.fixed_to_moving(points) - (3, 2, 1), atol=1e-3)
