import pytest
from cohort_support import Study


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "study")
