import pytest
from radiotherapy_support import Scene


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scans"))


@pytest.fixture(scope="session")
def phases(tmp_path_factory):
    """Two scans in one frame of reference, as a 4DCT's phases are."""
    shared = {"FrameOfReferenceUID": "1.2.3.4"}
    return Scene(tmp_path_factory.mktemp("phases"), fixed_tags=shared, moving_tags=shared)
