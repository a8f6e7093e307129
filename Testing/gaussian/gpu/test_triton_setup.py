import os
from pathlib import Path

import pytest

from gaussiandir.gaussian.backends.choice import private_triton_cache

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "chosen"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))


def kept():
    """Where Triton itself puts a file."""
    manager = pytest.importorskip("triton.runtime.cache").FileCacheManager
    with private_triton_cache():
        return Path(manager("key").put(b"code", "kernel"))


def test_the_cache_is_private_and_stays_in_its_place(tmp_path):
    first = kept()
    assert first == kept() and first.parents[2] == tmp_path / "chosen"
    assert first.parents[1].stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("fault", ["a file", "open to all"])
def test_an_unusable_or_open_place_is_passed_over(tmp_path, fault):
    if fault == "a file":
        (tmp_path / "chosen").touch()
    else:
        (tmp_path / "chosen").mkdir()
        (tmp_path / "chosen").chmod(0o777)
    assert tmp_path / "chosen" not in kept().parents


def test_a_failed_check_empties_our_cache_and_no_other(tmp_path):
    ours, theirs = kept(), tmp_path / "chosen/theirs"
    theirs.mkdir()
    with pytest.raises(ValueError, match="damaged"), private_triton_cache():
        raise ValueError("damaged")
    assert theirs.exists() and not ours.exists()
