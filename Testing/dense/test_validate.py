import json

import numpy as np
import pytest
import SimpleITK as sitk

from gaussiandir import InputError
from gaussiandir.commands.shell import main
from gaussiandir.dense import validate
from gaussiandir.dense.validate import middle_box, validate_dense


def test_the_command_scores_a_crop_of_a_volume_that_is_too_large(pair, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(validate, "_BYTES_PER_VOXEL", 2**32 // (36 * 48 * 48))
    sitk.WriteImage(pair.fixed, tmp_path / "volume.nrrd")
    arguments = [str(tmp_path / "volume.nrrd"), "--out", str(tmp_path / "out"), "--warp", "2", "--threads", "1"]
    assert main(["dense", "validate", *arguments]) == 0

    scores = json.loads((tmp_path / "out" / "validation.json").read_text())
    error, intensity = scores["error"], scores["intensity"]
    assert (scores["format_version"], scores["volume"]) == (1, None)
    assert scores["crop"] == {"index": [7, 3, 0], "size": [48, 48, 36]}
    assert error["before"]["mean"] == pytest.approx(2, rel=0.05)
    assert max(error["after"]["mean"], error["prealigned"]["mean"]) < 1
    assert scores["share_left"] == pytest.approx(error["after"]["mean"] / error["before"]["mean"])
    for measure in ("correlation", "mutual_information"):
        assert intensity["after"][measure] > intensity["before"][measure]
    assert len(list((tmp_path / "out").glob("*.png"))) == 2
    shown = capsys.readouterr().out
    assert "48×48×36" in shown
    assert f"{error['after']['mean']:.3f} after" in shown
    assert main(["dense", "validate", *arguments]) == 2 and "--overwrite" in capsys.readouterr().err
    assert main(["dense", "validate", *arguments, "--overwrite", "--identifiers", "--prealign=none"]) == 0
    assert json.loads((tmp_path / "out" / "validation.json").read_text())["volume"] == arguments[0]
    (tmp_path / "out" / "validation_overlay.png").write_text("annotated")
    assert main(["dense", "validate", *arguments, "--overwrite"]) == 2 and "has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"warp": 0}, "warp"),
        ({"warp": "far"}, "warp"),
        ({"memory": "4"}, "unit"),
        ({"tiles": 64}, "tile"),
        ({}, "tissue"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        validate_dense(sitk.GetImageFromArray(np.ones((20, 20, 20), np.float32)), tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_crop_keeps_short_sides_whole():
    assert middle_box((100, 2160, 2560), 16_000_000) == np.s_[0:100, 880:1280, 1080:1480]
    assert middle_box((4, 5, 6), 120) == np.s_[0:4, 0:5, 0:6]
