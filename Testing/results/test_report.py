import json

import numpy as np
import pytest
from support import oblique_grid

import gaussiandir
from gaussiandir.geometry.transform import Transform
from gaussiandir.results.report import Report, describe_scan

GRID = oblique_grid((8, 9, 10), (2.0, 1.0, 1.0))


def new_report(**entries):
    return Report.of("gaussian", describe_scan(None, GRID), describe_scan(None, GRID), **entries)


def test_attributes_and_the_dict_are_one_report():
    result = gaussiandir.Result(Transform.linear(np.eye(4), GRID), new_report().entries)
    result.report["status"] = "doubtful"
    result.facts.scan("moving").content = "labels"
    assert type(result.report) is dict and result.facts.status == "doubtful"
    assert result.report["moving"]["content"] == "labels" and "content" not in result.report["fixed"]


def test_unknown_keys_survive_and_absent_ones_stay_absent(tmp_path):
    entries = new_report().entries | {"later": {"added": [1, 2]}}
    entries["fixed"]["also"] = "kept"
    gaussiandir.Result(Transform.linear(np.eye(4), GRID), entries).save(tmp_path / "first")
    loaded = gaussiandir.load(tmp_path / "first")
    assert loaded.facts.unit == "mm" and not loaded.facts.inverted
    loaded.save(tmp_path / "second")
    stored = json.loads((tmp_path / "second/report.json").read_text())
    del stored["checksums"]
    assert stored == entries


def test_a_misspelt_entry_is_refused():
    with pytest.raises(TypeError, match="largest_motions"):
        new_report(largest_motions=3.0)
