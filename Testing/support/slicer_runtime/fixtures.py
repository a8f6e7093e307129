"""Pytest fixtures and hooks. A folder's conftest.py takes them with `from slicer_runtime.fixtures import *`."""

import pytest

from slicer_runtime import boot, why_unavailable

__all__ = ["desktop", "pytest_pycollect_makemodule", "pytest_runtest_call", "scene", "windowless"]


class SlicerTests(pytest.Module):
    """Boots before a test file is imported, so that the file can import slicer and qt at its top."""

    def collect(self):
        if reason := why_unavailable():
            pytest.skip(reason)
        boot()
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return SlicerTests.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    finally:
        boot().raise_uncaught()


def _started(main_window):
    running = boot()
    running.start(main_window)
    yield running
    running.stop()


@pytest.fixture
def desktop():
    """Slicer with a main window, its four views and an empty scene."""
    yield from _started(main_window=True)


@pytest.fixture
def windowless():
    """Slicer as started with --no-main-window: no main window, layout manager or view nodes."""
    yield from _started(main_window=False)


@pytest.fixture
def scene(desktop):
    return desktop.scene
