"""The dense network's batch modules as a shell sees them."""

from gaussiandir.commands.batch import request
from gaussiandir.commands.batch.dense import DENSE_BATCH, TRAINING_BATCH

PATHS = "--fixedPath fixed.nii.gz --movingPath moving.nii.gz"


def test_bad_input_gets_one_line_and_changes_nothing(workplace, capfd, monkeypatch):
    (workplace / "list.txt").write_bytes(b'\xef\xbb\xbf"fixed.nii.gz"\r\n\r\nnone.nrrd\r\n')
    cases = [
        (DENSE_BATCH, "--outputTransform T.h5", "Give a fixed and a moving volume to register"),
        (DENSE_BATCH, PATHS, "No output was chosen"),
        (DENSE_BATCH, "--fixedPath fixed.nii.gz --resultFolder out", "Only the fixed volume"),
        (DENSE_BATCH, f"{PATHS} --fixedVolume fixed.nii.gz --resultFolder out", "Give one of them"),
        (DENSE_BATCH, f"{PATHS} --tile -1e+06 --resultFolder out", "tile cannot be"),
        (DENSE_BATCH, f"{PATHS} --outputVolume moving.nii.gz --overwrite", "would replace the moving volume"),
        (DENSE_BATCH, f"{PATHS} --resultFolder out --outputReport out/report.json", "would replace the result's"),
        (DENSE_BATCH, f"{PATHS} --resultFolder out --model fixed.csv", "is not a safetensors file"),
        (DENSE_BATCH, f"{PATHS} --outputTransform T.h5 --storage ome-zarr", "Give --resultFolder, a folder"),
        (DENSE_BATCH, f"{PATHS} --resultFolder out --temporaryFolder none", "does not exist"),
        (DENSE_BATCH, "--resultFolder result --outputTransform T.h5", "another method's result"),
        (TRAINING_BATCH, "--volume fixed.nii.gz", "Give outputModel"),
        (TRAINING_BATCH, "--outputModel m", "nothing to train on"),
        (TRAINING_BATCH, "--outputModel m --volumeList fixed.nii.gz", "one path a line"),
        (TRAINING_BATCH, "--outputModel m --volumeList list.txt", "none.nrrd"),
    ]
    before = sorted(workplace.rglob("*"))
    for module, command, message in cases:
        assert module.main(command.split()) == 2, command
        error = capfd.readouterr().err
        assert message in error and error.count("\n") == 1, command
    monkeypatch.setattr(request, "find_spec", lambda name: None)
    assert DENSE_BATCH.main(f"{PATHS} --resultFolder out --returnparameterfile r.params".split()) == 2
    assert "PyTorch extension" in capfd.readouterr().err
    assert sorted(workplace.rglob("*")) == before
