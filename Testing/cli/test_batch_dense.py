"""The dense network's batch modules as a shell sees them."""

import pytest
from batch_support import ROOT

from gaussiandir.cli import batch_dense, batch_dense_train, batch_process
from gaussiandir.cli.batch_dense_parameters import DENSE, TRAINING
from gaussiandir.cli.batch_xml import module_description

PATHS = "--fixedPath fixed.nii.gz --movingPath moving.nii.gz"


@pytest.mark.parametrize("module", [DENSE, TRAINING], ids=lambda module: module.name)
def test_the_xml_is_up_to_date(module):
    script = ROOT / "BatchModules" / f"{module.name}.py"
    stored = script.with_suffix(".xml").read_text(encoding="utf-8")
    assert stored == module_description(module), "run scripts/write_batch_xml.py"
    assert stored.isascii() and script.read_text().startswith("#!/usr/bin/env python-real\n")


def test_bad_input_gets_one_line_and_changes_nothing(workplace, capfd, monkeypatch):
    (workplace / "list.txt").write_bytes(b'\xef\xbb\xbf"fixed.nii.gz"\r\n\r\nnone.nrrd\r\n')
    cases = [
        (batch_dense, "--outputTransform T.h5", "Give a fixed and a moving volume to register"),
        (batch_dense, PATHS, "No output was chosen"),
        (batch_dense, "--fixedPath fixed.nii.gz --resultFolder out", "Only the fixed volume"),
        (batch_dense, f"{PATHS} --fixedVolume fixed.nii.gz --resultFolder out", "Give one of them"),
        (batch_dense, f"{PATHS} --tile -1e+06 --resultFolder out", "tile cannot be"),
        (batch_dense, f"{PATHS} --outputVolume moving.nii.gz --overwrite", "would replace the moving volume"),
        (batch_dense, f"{PATHS} --resultFolder out --outputReport out/report.json", "would replace the result's"),
        (batch_dense, f"{PATHS} --resultFolder out --model fixed.csv", "is not a safetensors file"),
        (batch_dense, f"{PATHS} --outputTransform T.h5 --storage ome-zarr", "Give a result folder"),
        (batch_dense, f"{PATHS} --resultFolder out --temporaryFolder none", "does not exist"),
        (batch_dense, "--resultFolder result --outputTransform T.h5", "another method's result"),
        (batch_dense_train, "--volume fixed.nii.gz", "Give outputModel"),
        (batch_dense_train, "--outputModel m", "nothing to train on"),
        (batch_dense_train, "--outputModel m --volumeList fixed.nii.gz", "one path a line"),
        (batch_dense_train, "--outputModel m --volumeList list.txt", "none.nrrd"),
    ]
    before = sorted(workplace.rglob("*"))
    for module, command, message in cases:
        assert module.main(command.split()) == 2, command
        error = capfd.readouterr().err
        assert message in error and error.count("\n") == 1, command
    monkeypatch.setattr(batch_process, "find_spec", lambda name: None)
    assert batch_dense.main(f"{PATHS} --resultFolder out --returnparameterfile r.params".split()) == 2
    assert "PyTorch extension" in capfd.readouterr().err
    assert sorted(workplace.rglob("*")) == before
