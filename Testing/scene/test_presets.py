import pytest
from panel_support import load_logic

from gaussiandir import InputError
from gaussiandir.io.settings_file import configured
from gaussiandir.settings import Settings


@pytest.fixture
def presets(windowless):
    return load_logic(windowless).presets


@pytest.mark.parametrize("name", ["../../up", "CON", "肺", "a/b\\c:*"])
def test_any_name_stays_in_the_folder_and_the_command_line_reads_the_file(presets, name):
    path = presets.save(name, Settings(steps=9))
    assert path.parent == presets.folder and presets.names()[-1] == name
    assert presets.load(name) == configured(None, path, {})[1] == Settings(steps=9)


@pytest.mark.parametrize("name", [" ", "two\nlines", "x" * 61, "General", "Automatic", "lung_ct"])
def test_an_unusable_name_is_refused(presets, name):
    with pytest.raises(InputError, match="name"):
        presets.save(name, Settings())
    assert presets.own_names() == []


def test_both_names_for_no_preset_load_and_a_file_of_that_name_is_not_hidden(presets):
    assert presets.names()[0] == "automatic" and presets.load("General") == presets.load("automatic") == Settings()
    presets.save("Mine", Settings(steps=9)).rename(presets.path("Automatic"))
    assert presets.load("Automatic") == Settings(steps=9) and presets.load(None) == Settings()


def test_a_damaged_file_spares_the_others(presets):
    presets.save("Good", Settings())
    presets.save("Bad", Settings()).write_text("{")
    assert presets.own_names() == ["Good"]
    with pytest.raises(InputError):
        presets.load("Bad")
