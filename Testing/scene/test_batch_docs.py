"""The manual's examples and tables of the Gaussian batch module."""

import re
import shlex
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from batch_support import RAS, ROOT, SCRIPT, add_volume, clean_environment, python_without
from manual_support import example

from gaussiandir.io.images.itk import image_of
from gaussiandir.phantoms.chest import breathing_phantom


@pytest.fixture(scope="module")
def phantom():
    return breathing_phantom()


@pytest.mark.slow
def test_the_shell_example_works_without_installing_the_package(phantom, tmp_path):
    sitk.WriteImage(image_of(phantom.fixed), tmp_path / "inhale.nii.gz")
    sitk.WriteImage(image_of(phantom.moving), tmp_path / "exhale.nii.gz")
    _, script, *arguments = shlex.split(example("sh", "GaussianDIRCLI.py"))
    command = [python_without(tmp_path / "python"), ROOT / script, *arguments]
    finished = subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True)

    assert (finished.returncode, finished.stderr) == (0, "")
    progress = np.array(re.findall(r"<filter-progress>(.*)</filter-progress>", finished.stdout), float)
    assert len(progress) >= 20 and np.diff(progress).max() <= 0.1
    transform = sitk.ReadTransform(tmp_path / "T.h5")
    moved = [transform.TransformPoint(point) for point in phantom.fixed_points.tolist()]
    assert np.linalg.norm(moved - phantom.moving_points, axis=1).mean() < 1


def test_the_console_example_aligns_the_moving_volume(windowless, phantom, capsys):
    windowless.load_cli(SCRIPT)
    inhale, exhale = add_volume(image_of(phantom.fixed)), add_volume(image_of(phantom.moving))
    exec(example("python", "gaussiandircli"), {"slicer": slicer, "inhale": inhale, "exhale": exhale})

    assert capsys.readouterr().out.startswith("ok 0.")
    to_world = exhale.GetParentTransformNode().GetTransformToParent()
    shown = [to_world.TransformPoint(point) for point in phantom.moving_points * RAS]
    assert np.linalg.norm(shown - phantom.fixed_points * RAS, axis=1).mean() < 1


def test_the_page_names_every_parameter_but_the_settings():
    groups = ElementTree.parse(SCRIPT.with_suffix(".xml")).findall("parameters")
    names = {name.text for group in groups if group.findtext("label") != "Settings" for name in group.iter("name")}
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8").split("## GaussianDIRCLI")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == names
