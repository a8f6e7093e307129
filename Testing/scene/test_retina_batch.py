"""RetinaRegCLI on its own: through Slicer's CLI logic, and from a shell."""

import re
import shlex
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from batch_support import ROOT, clean_environment, python_without
from manual_support import example, whole_manual
from panel_support import add, distances
from PIL import Image
from retina_panel_support import SCRIPT, add_oblique_pair, photographs, true_errors

from gaussiandir.commands.batch.retina import RETINA_BATCH

PAIR = "--fixedVolume first.png --movingVolume second.png"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photographs().fixed).save("first.png")
    Image.fromarray(photographs().moving).save("second.png", dpi=(300, 300))
    return tmp_path


def test_slicers_cli_logic_gets_a_transform_for_the_nodes_as_they_lie(windowless):
    module = windowless.load_cli(SCRIPT)
    fixed, moving = add_oblique_pair()
    outputs = {"outputTransform": add("Transform"), "outputVolume": add("VectorVolume")}
    run = slicer.cli.runSync(module, None, {"fixedVolume": fixed, "movingVolume": moving, "threads": "1", **outputs})
    assert run.GetStatus() == run.Completed, run.GetErrorText()
    assert run.GetParameterAsString("status") == "ok" and int(run.GetParameterAsString("matchCount")) > 20
    assert true_errors(outputs["outputTransform"], fixed, moving).max() < 1
    warped = slicer.util.arrayFromVolume(outputs["outputVolume"])[0]
    assert np.abs(warped.astype(int) - photographs().fixed)[150:250, 150:250].mean() < 25


@pytest.mark.slow
def test_the_shell_example_needs_only_the_workers_packages(files):
    _, script, *arguments = shlex.split(example("sh", "RetinaRegCLI.py"))
    python = python_without(files / "python", "torch", "tqdm", "jinja2", "matplotlib", "safetensors")
    command = [python, ROOT / script, *arguments, "--outputTransform", "T.h5"]
    finished = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    pair = photographs()
    for path, depth in ("result/transform.h5", ()), ("T.h5", (0,)):
        transform = sitk.ReadTransform(path)
        moved = np.array([transform.TransformPoint((*point, *depth)) for point in pair.fixed_points.tolist()])
        assert distances(moved[:, :2], pair.moving_points).max() < 1


def test_a_mistake_gets_one_line_and_writes_nothing(files, capfd):
    Image.new("RGB", (300, 300)).save("blank.png")
    cases = {
        "--fixedVolume first.png --resultFolder out": "Give two photographs",
        PAIR: "No output was chosen",
        f"{PAIR} --outputPhantom pair.npz": "Give it alone",
        f"{PAIR} --resultFolder out --method sift": "method cannot be",
        f"{PAIR} --resultFolder out --model net.safetensors": "uses no model",
        f"{PAIR} --outputMatches first.png": "would replace fixedVolume",
        f"{PAIR} --resultFolder out --outputReport out/report.json": "would replace the result's",
        f"{PAIR} --resultFolder first.png": "is not a folder",
        f"{PAIR.replace('second', 'blank')} --resultFolder out --outputTransform T.h5": "no reliable match",
    }
    before = sorted(files.rglob("*"))
    for command, message in cases.items():
        assert RETINA_BATCH.main(command.split()) == 2, command
        error = capfd.readouterr().err
        assert message in error and error.count("\n") == 1, command
    assert sorted(files.rglob("*")) == before


def test_the_page_names_every_parameter():
    names = {name.text for name in ElementTree.parse(SCRIPT.with_suffix(".xml")).iter("name")}
    assert len(names) > 15 and names <= set(re.findall(r"`(\w+)`", whole_manual()))
