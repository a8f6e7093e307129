from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk

from gaussiandir.commands.shell import main


@pytest.fixture
def run(capfd):
    def run(command):
        status = main(command.split())
        output = capfd.readouterr()
        return SimpleNamespace(status=status, out=output.out, err=output.err)

    return run


@pytest.fixture
def workplace(pair, registered, tmp_path, monkeypatch):
    """The current folder, with a pair of images, its landmarks and its result."""
    monkeypatch.chdir(tmp_path)
    for role, points in (("fixed", pair.points), ("moving", pair.fixed_to_moving(pair.points))):
        sitk.WriteImage(getattr(pair, role), f"{role}.nii.gz")
        sitk.WriteImage((getattr(pair, role) > 300) * 7, f"{role}_labels.nrrd")
        np.savetxt(f"{role}.csv", points, delimiter=",", header="x,y,z", comments="")
    registered.save("result")
    return tmp_path
