"""The Dense Deformation module, used as a person would use it."""

import inspect
import re
import shutil
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
import slicer
from batch_support import RAS
from dense_panel_support import MODULE, QUICK_TRAINING, REGISTER, TRAIN, WORKERS, load_logic, write_slices
from known_scene import KnownScene, coloured
from manual_support import example, whole_manual
from panel_support import (
    add_linear,
    add_pair,
    choose,
    choose_pair,
    choose_text,
    distances,
    landmark_error,
    open_panel,
    press_register,
    settle,
    snapshot,
    substitute_worker,
    through,
    true_landmarks,
    type_into,
)
from relay_panel_support import Relay
from support import oblique_grid
from synthetic import QUICK, KnownPair, rigid

import gaussiandir
from gaussiandir import Cancelled, InputError
from gaussiandir.dense import finish
from gaussiandir.geometry.transform import apply
from gaussiandir.scene import dependencies

# These tests are about the way to the scene, whatever the verdict on so small a pair.
pytestmark = pytest.mark.filterwarnings("ignore::gaussiandir.RegistrationWarning")

GRID = oblique_grid((32, 36, 40), (2.5, 2.2, 2.0))
VOXEL_SIZE = "2000, 2200, 2500"
ON_DISK = "Files or folders, too large to load"


@pytest.fixture(scope="module")
def small_pair():
    return KnownPair(GRID, GRID, bend=2.0)


@pytest.fixture
def slices(small_pair, tmp_path):
    return write_slices(small_pair.fixed, tmp_path / "Gehirn ä, 1"), write_slices(small_pair.moving, tmp_path / "b")


@pytest.fixture(autouse=True)
def _without_slow_chores(monkeypatch):
    """Slicer shows neither picture, and the installer has tests of its own."""
    monkeypatch.setattr(finish.FinishedJob, "_pictures", lambda *_: {})
    monkeypatch.setattr(dependencies, "missing_packages", lambda extra: [])


@pytest.fixture
def logic(desktop, tmp_path):
    with closing(Relay(desktop, tmp_path, WORKERS)):
        yield load_logic(desktop)


@pytest.fixture
def widget(desktop, logic):
    return desktop.open_panel(MODULE)


def finished(desktop, widget, button):
    assert button.enabled
    button.click()
    run = widget.logic.running
    desktop.wait_until(lambda: run.done)
    widget.panel.refresh()
    return run


def background():
    return slicer.app.layoutManager().sliceWidget("Red").sliceLogic().GetBackgroundLayer().GetVolumeNode()


def test_volumes_are_registered_as_displayed_and_shown_and_saved(desktop, widget, small_pair, tmp_path):
    panel, (fixed, moving) = widget.panel, choose_pair(widget, small_pair)
    # The parent puts the moving volume back where it was, and without it the two are far apart.
    away = rigid((0, 0, 20), (9, -14, 5))
    moving.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(away))
    parent = add_linear(np.linalg.inv(away), moving)
    choose_text(panel.settings.fields["prealign"], "none")
    panel.settings.outputs["jacobian"].click()
    result = press_register(desktop, widget).result

    points = true_landmarks(small_pair)
    assert landmark_error(result, *points) < 0.7 * distances(*points).mean()
    assert moving.GetParentTransformNode() is parent and "under a transform" in panel.result.verdict.text
    assert result.transform.GetName().startswith("Daily to Planning dense") and result.gaussians is None
    assert (result.fixed, result.is_reduced, result.report["settings"]["prealign"]) == (fixed, False, "none")
    assert slicer.util.arrayFromVolume(result.jacobian).shape == GRID.shape
    voxels = [slicer.util.arrayFromVolume(node).ravel() for node in (fixed, result.warped)]
    assert result.report["intensity"]["after"]["correlation"] == pytest.approx(np.corrcoef(voxels)[0, 1], abs=0.005)
    for name, unit in (("Correlation", ""), ("Mutual info", r" \(nats\)")):
        assert re.fullmatch(r"\S+ before, \S+ prealigned, \S+ after" + unit, panel.result.figures[name].text)

    assert background().GetName() == "GaussianDIR overlay"
    panel.result.comparisons["difference"].click()
    assert background().GetName() == "GaussianDIR difference" and not coloured(desktop.render("Red")).any()
    panel.displays.switches["field_arrows"].click()
    assert coloured(desktop.render("Red")).any() and not panel.displays.switches["control_points"].visible

    desktop.reopen_scene(tmp_path / "scene.mrb")
    assert panel.result.comparisons["difference"].checked and panel.volumes.fixed.currentNode().GetName() == "Planning"
    assert landmark_error(widget.logic.result, *points) < 0.7 * distances(*points).mean()
    assert panel.settings.fields["prealign"].currentText == "none"


def test_the_difference_is_white_but_where_the_volumes_differ(windowless):
    scene = KnownScene()
    slicer.util.arrayFromVolume(scene.result.warped)[:2] += 102  # a tenth of the window
    slicer.util.arrayFromVolume(scene.result.warped)[2:4] -= 51
    scene.displays.compare("difference")
    shades = slicer.util.arrayFromVolume(slicer.util.getNode("GaussianDIR difference"))
    assert np.abs(shades[:2] - 229.5).max() <= 1 and np.abs(shades[2:4] - 242.25).max() <= 1
    assert (shades[4:] == 255).all()


def test_the_results_of_both_methods_stand_side_by_side(desktop, logic, small_pair):
    gaussian, volumes = open_panel(desktop), add_pair(small_pair)
    first = gaussian.logic.register(*volumes, **QUICK)
    dense = logic.register(*volumes, prealign="none")
    assert first != gaussian.logic.register(*volumes, **QUICK) != dense != first
    assert (first.report["method"], dense.report["method"]) == ("gaussian", "dense")
    gaussian.panel.refresh()
    for result in (dense, first):
        choose(gaussian.panel.result.result, result.transform)
        assert ("Correlation" in gaussian.panel.result.figures) == (result is dense)


def test_a_large_result_stays_on_disk_and_is_shown_reduced(desktop, widget, small_pair, slices, tmp_path, monkeypatch):
    monkeypatch.setattr(finish.FinishedJob, "_previews", lambda self: tuple(map(halved, (self.fixed, self.moving))))
    panel, inputs, out = widget.panel, widget.panel.volumes, tmp_path / "result"
    choose_text(inputs.source, ON_DISK)
    desktop.dialogs.answer(str(slices[0]), "")
    for button in inputs.browse["fixed"][::-1]:
        button.click()
    type_into(inputs.fields["moving_path"], f'"{slices[1]}"')
    assert "Choose a result folder" in panel.run.obstacle.text
    type_into(inputs.fields["out"], str(out))
    widget.logic.select(settings={"prealign": "none", "storage": "ome-zarr"})
    panel.refresh()
    assert press_register(desktop, widget).result is None
    assert panel.run.message.text.count("in micrometres, as in “Voxel size: 6.45,6.45,10”") == 1

    type_into(inputs.fields["voxel_size"], VOXEL_SIZE)
    result = press_register(desktop, widget).result
    assert result.is_reduced and result.transform.GetName().startswith("b to Gehirn ä, 1 dense reduced")
    assert "shown on a reduced level of 20×18×16 voxels" in panel.result.verdict.text
    assert str(out) in panel.result.verdict.text
    for node in (result.fixed, result.moving, result.warped, background()):
        assert node.GetImageData().GetDimensions() == (20, 18, 16) and node.GetSpacing() == pytest.approx((4, 4.4, 5))
    points = np.random.default_rng(0).uniform(25, 55, (50, 3))
    true = gaussiandir.load(out).fixed_to_moving(points)
    assert landmark_error(result, points * RAS, true * RAS) < 0.1 * distances(points, true).mean()
    assert press_register(desktop, widget).result is None and "Use “Replace” to replace it" in panel.run.message.text

    slicer.mrmlScene.Clear(0)
    for folder in slices:
        shutil.rmtree(folder)
    slicer.util.setSliceViewerLayers(add_pair(small_pair)[0], fit=True)
    desktop.dialogs.answer(str(out))
    opened = finished(desktop, widget, panel.run.open).result
    assert opened.is_reduced and background().GetName() == "GaussianDIR overlay"
    assert slicer.util.getNode("vtkMRMLSliceNodeRed").GetSliceOffset() == pytest.approx(39, abs=5)
    assert landmark_error(opened, points * RAS, true * RAS) < 0.1 * distances(points, true).mean()


def halved(levels):
    from gaussiandir.dense.levels import small_copy

    return small_copy(levels.volumes[0], 10_000)


@pytest.mark.slow
def test_the_examples_run_and_a_result_opens_without_its_images(desktop, logic, slices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, name in zip(slices, ("brain1", "brain2"), strict=True):
        folder.rename(name)
    code, names = example("python", "DenseDeformModuleLogic()"), {}
    quick = code.replace("minutes=30", f"**{QUICK_TRAINING}").replace('prealign="affine"', 'prealign="none"')
    exec(quick, names)
    assert names["result"].report["model"]["name"] == "brains.safetensors" and logic.result == names["again"]
    assert not names["again"].is_reduced and names["again"].fixed.GetSpacing() == pytest.approx((0.02, 0.02, 0.025))
    moved = [
        through(names[each].transform.GetTransformFromParent(), [(-0.3, -0.4, 0.3)]) for each in ("result", "again")
    ]
    assert moved[0] == pytest.approx(moved[1], abs=1e-6)

    Path("brain1/z031.tif").unlink()
    bare = logic.open("result")
    verdict = desktop.open_panel(MODULE).panel.result.verdict
    assert bare.fixed is None and bare.warped is not None and "nothing to compare" in verdict.text
    before = snapshot()
    with pytest.raises(InputError, match="holds no result"):
        logic.open("brain2")
    assert snapshot() == before


@pytest.mark.slow
def test_a_stopped_training_resumes(desktop, widget, small_pair, tmp_path, monkeypatch):
    from gaussiandir.dense import train

    section, (fixed, moving), model = widget.panel.training, add_pair(small_pair), tmp_path / "mine.safetensors"
    section.widget.collapsed = False
    assert section.run.obstacle.text == "Add at least one volume to train on."
    add_linear(rigid((0, 0, 20), (9, -14, 5)), moving)
    for node in (fixed, moving):
        choose(section.add_node, node)
    section.sources.currentRow = 0
    section.remove.click()
    desktop.dialogs.answer(str(model))
    section.browse["out"].click()
    choose_text(section.fields["fine_tune"], "The shipped network")
    widget.logic.select_training(settings=QUICK_TRAINING)
    type_into(section.fields["steps"], "2")

    steps, seen, step, open_volume = [], [], train.Trainer.step, train.open_volume

    def step_until_stopped(*arguments):
        steps.append(None)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(train.Trainer, "step", step_until_stopped)
    monkeypatch.setattr(train, "open_volume", lambda image, *rest: seen.append(image) or open_volume(image, *rest))
    assert finished(desktop, widget, section.run.register).result is None
    assert "resume it from its last checkpoint" in section.run.message.text and not widget.panel.run.message.text
    assert section.plot.widget.visible and coloured(desktop.screenshot(section.plot.widget, width=400)).any()
    shown_at = apply(rigid((0, 0, 20), (9, -14, 5)), np.array(small_pair.moving.GetOrigin()) * RAS)
    assert seen[0].GetOrigin() == pytest.approx(shown_at * RAS)

    trained = finished(desktop, widget, section.run.register).result
    assert len(steps) == 3 and trained.report["history"][-1]["step"] == 2 and trained.report["fine_tuned_from"]
    assert "Trained: 2 steps" in section.run.message.text


@pytest.mark.parametrize(("errors", "is_selected"), [((0.9, 0.2, 0.3), True), ((0.9, 0.299, 0.3), False)])
def test_only_a_better_model_is_selected(desktop, widget, small_pair, tmp_path, monkeypatch, errors, is_selected):
    """The errors are those at the start, at the end, and of the model in use."""
    scores, section, model = iter(errors), widget.panel.training, tmp_path / "mine.safetensors"
    monkeypatch.setattr("gaussiandir.dense.train.Trainer.validate", lambda *_: (1.0, next(scores)))
    monkeypatch.setattr("gaussiandir.dense.network.patches._VALIDATION_PAIRS", 4)
    section.widget.collapsed = False
    section.select(volumes=add_pair(small_pair)[:1], out=model, settings=QUICK_TRAINING)
    choose_text(section.fields["device"], "CPU")
    assert finished(desktop, widget, section.run.register).result.path.is_file()
    assert widget.logic.training.settings["device"] == "cpu"
    assert widget.logic.selection.model == (str(model) if is_selected else "auto")
    assert (widget.panel.volumes.fields["model"].currentText == model.name) == is_selected
    assert ("did no better" in section.run.message.text) != is_selected


def test_the_tls_files_reach_the_batch_module(desktop, widget, small_pair, tmp_path):
    choose_pair(widget, small_pair)
    widget.logic.select(out=tmp_path / "out", scheduler="tls://127.0.0.1:1")
    widget.panel.refresh()
    for name, line in widget.panel.settings.credentials.items():
        type_into(line, str(tmp_path / name))
    with pytest.raises(InputError, match="tls_ca_file cannot be read"):  # and so nothing is connected to
        widget.logic.start_selected().wait()


def test_bad_input_is_refused_before_anything_starts(logic, small_pair, tmp_path, monkeypatch):
    fixed, moving = add_pair(small_pair)
    paths = {"fixed": tmp_path, "moving": REGISTER, "out": tmp_path / "out"}
    cases = [
        ({"fixed": None}, "Choose a fixed volume"),
        ({"fixed": tmp_path}, "not one of each"),
        ({"scheduler": "tcp://127.0.0.1:1"}, "Choose a result folder"),
        ({"model": tmp_path / "none"}, "is not a file"),
        ({"memory": "plenty"}, "amount of memory"),
        ({"prealign": "rigid"}, "prealign cannot be 'rigid'"),
        ({"outputs": "jacobean"}, "no output called"),
        (paths | {"moving": tmp_path / "none"}, "does not exist"),
        (paths | {"moving": tmp_path}, "are the same"),
        (paths | {"voxel_size": (1, 2)}, "unit: “Voxel size: 6.45,6.45,10”"),
    ]
    before = snapshot()
    for arguments, message in cases:
        with pytest.raises(InputError, match=message):
            logic.start(**{"fixed": fixed, "moving": moving} | arguments)
    with pytest.raises(InputError, match="Choose a file for the new model"):
        logic.train(fixed, "")
    monkeypatch.setattr(dependencies, "_distribution", lambda *_: None)
    monkeypatch.setattr(dependencies, "_is_built_in", lambda *_: False)
    with pytest.raises(InputError, match="PyTorch extension"):
        logic.start(fixed, moving)
    assert snapshot() == before and logic.running is None


def test_a_training_shows_its_progress_and_keeps_other_runs_out(desktop, pair, tmp_path):
    code = 'print("Stage: Training\\n<filter-progress>0.4</filter-progress>", flush=True); time.sleep(3600)'
    desktop.load_cli(substitute_worker(tmp_path, code))
    widget, gaussian, volumes = desktop.open_panel(MODULE), open_panel(desktop), add_pair(pair)
    section = widget.panel.training
    section.widget.collapsed = False
    run = widget.logic.start_training(volumes, tmp_path / "model")
    desktop.wait_until(lambda: section.run.progress.value == 40 and section.run.stage.text == "Training")
    assert section.sources.count == 2 and not section.sources.enabled and not widget.panel.run.register.enabled
    with pytest.raises(InputError, match="training is running already in DenseDeformModule"):
        gaussian.logic.start(*volumes)
    section.run.cancel.click()
    with pytest.raises(Cancelled, match="training was cancelled"):
        run.wait()
    assert widget.logic.selection.model == "auto" and not snapshot()["files"]


@pytest.mark.slow
def test_cancel_ends_the_real_worker_with_its_cluster_and_the_job_resumes(desktop, small_pair, tmp_path):
    logic, volumes, out = load_logic(desktop), add_pair(small_pair), tmp_path / "result"
    options, before = {"out": out, "prealign": "none", "tile": 32}, snapshot()
    others = set(psutil.Process().children(recursive=True))
    run = logic.start(*volumes, workers=1, **options)
    records = out / ".unfinished/finished.jsonl"
    desktop.wait_until(lambda: run.done or (records.exists() and records.stat().st_size > 0), timeout=300)
    processes = set(psutil.Process().children(recursive=True)) - others
    assert len(processes) >= 2, run.error
    run.cancel()
    with pytest.raises(Cancelled, match="will resume it"):
        run.wait()

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    desktop.wait_until(lambda: all(map(has_ended, processes)), timeout=20)
    settle(desktop)
    assert snapshot() == before and not (out / "report.json").exists()
    with closing(Relay(desktop, tmp_path, WORKERS)):
        assert logic.register(*volumes, **options).report["resumed_tasks"] > 0


def test_the_batch_example_aligns_the_moving_volume(desktop, logic, small_pair, capsys):
    fixed, moving = add_pair(small_pair)
    code = example("python", "densedeformcli")
    # The relay answers from the event loop, which runSync would block.
    code = code.replace("runSync", "run").replace("if run.Get", "wait(lambda: not run.IsBusy())\nif run.Get")
    exec(code, {"slicer": slicer, "fixed": fixed, "moving": moving, "wait": desktop.wait_until})
    level, correlation = capsys.readouterr().out.split()
    assert level == "full" and float(correlation) > 0.95
    fixed_points, moving_points = true_landmarks(small_pair)
    shown = through(moving.GetParentTransformNode().GetTransformToParent(), moving_points)
    assert distances(shown, fixed_points).mean() < 0.7 * distances(moving_points, fixed_points).mean()


def test_the_page_names_every_argument_and_parameter(logic):
    methods = logic.start, logic.start_training
    arguments = [each for method in methods for each in inspect.signature(method).parameters.values()]
    names = {each.name for each in arguments if each.kind == each.KEYWORD_ONLY}
    for script in (REGISTER, TRAIN):
        groups = ElementTree.parse(script.with_suffix(".xml")).findall("parameters")
        names |= {name.text for group in groups if group.findtext("label") != "Settings" for name in group.iter("name")}
    assert {name for name in names if f"`{name}`" not in whole_manual()} == set()
