import json

import numpy as np
import pytest

from gaussiandir import InputError, Settings
from gaussiandir.io.settings_file import configured
from gaussiandir.settings import preset_names


def test_every_preset_is_valid_and_changes_something():
    assert "lung-ct" in preset_names()
    assert all(Settings.from_preset(name) != Settings() for name in preset_names())


def test_values_may_come_as_typed():
    typed = Settings().updated(
        {"Batch-Size": " 2e3", "similarity": "LOCAL_NCC", "spacing": "Auto", "seed": np.int64(4)}
    )
    assert typed == Settings(batch_size=2000, similarity="local-ncc", seed=4)


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 0},
        {"steps": 2.5},
        {"steps": True},
        {"seed": None},
        {"spacing": "nan"},
        {"spacing": "1,5"},
        {"device": "gpu"},
    ],
)
def test_a_bad_value_is_refused_with_what_is_allowed(change):
    with pytest.raises(InputError, match=rf"{next(iter(change))} cannot be .* Use (a|one of) "):
        Settings(**change)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean neighbours"):
        Settings().updated({"neighbors": 8})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.toml", 'preset = "lung-ct"\nsteps = 5\nseed = 1\n'),
        ("s.txt", '\ufeff# mine\r\nPreset = "Lung-CT"\r\n\r\n[settings]\r\nSTEPS = 5\r\nseed = 1\r\n'),
        ("s.JSON", '{"format_version": 1, "preset": "lung-ct", "steps": 5.0, "seed": 1}'),
    ],
)
def test_flags_override_a_file_which_overrides_its_preset(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    assert configured(None, tmp_path / name, {"seed": "2"})[1] == Settings.from_preset("lung-ct").updated(
        {"steps": 5, "seed": 2}
    )


@pytest.mark.parametrize(
    ("text", "words"), [("steps: 5", "not valid TOML"), ("format_version = 2", "Upgrade"), ("preset = 3", "its name")]
)
def test_a_bad_file_is_explained(tmp_path, text, words):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        configured(None, tmp_path / "s.toml", {})


def test_a_report_from_before_the_automatic_choices_repeats_without_them(tmp_path):
    stored = {"format_version": 1, "method": "gaussian", "versions": {}, "preset": None}
    stored["settings"] = {"prealign": "affine", "similarity": "local-ncc", "steps": 800}
    (tmp_path / "report.json").write_text(json.dumps(stored))
    settings = configured(None, tmp_path / "report.json", {})[1]
    assert (settings.steps, settings.field_of_view, settings.volume_stiffness) == (800, "whole", 0)
