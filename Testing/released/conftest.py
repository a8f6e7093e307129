import json
import shutil
import tarfile
import zipfile

import pytest
from released_study import ARCHIVE, MADE_IN, RECORDED


@pytest.fixture(scope="session")
def recorded():
    """What the release itself gave for its files."""
    return json.loads(RECORDED.read_text("utf-8"))


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def moved_study(unpacked, tmp_path, monkeypatch):
    """The current folder, with the study as it was written. Its stored paths lead nowhere."""
    monkeypatch.chdir(folder := shutil.copytree(unpacked, tmp_path / "study"))
    return folder


@pytest.fixture
def study(moved_study):
    """The same, as on the computer that made it: the paths in the reports and in the scene lead to its scans."""

    def relocated(content):
        return content.replace(MADE_IN.encode(), moved_study.as_posix().encode())

    for report in moved_study.rglob("report.json"):
        report.write_bytes(relocated(report.read_bytes()))
    with zipfile.ZipFile("scene.mrb") as scene:
        members = {name: scene.read(name) for name in scene.namelist()}
    with zipfile.ZipFile("scene.mrb", "w") as scene:
        for name, content in members.items():
            scene.writestr(name, relocated(content) if name.endswith(".mrml") else content)
    return moved_study
