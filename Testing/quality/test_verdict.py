import numpy as np
import pytest

from gaussiandir.quality.verdict import judge
from gaussiandir.settings import Settings

GOOD = {"correlation": 0.93, "local_correlation": 0.85, "overlap": 1.0}


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({}, "ok", ""),
        ({"lungs": {"correlation": 0.5, "local_correlation": 0.4}}, "failed", "agree poorly in the lungs"),
        ({"body": {"correlation": 0.5, "local_correlation": 0.4}}, "doubtful", "agree poorly in the body"),
        ({"lungs": {"local_correlation": 0.1}}, "doubtful", "no fine detail"),
        ({"lungs": {"overlap": 0.4}}, "doubtful", "40%"),
        ({"lungs": {"overlap": 0.05}}, "failed", "5%"),
        ({"lungs": {"overlap": 0.05, "local_correlation": 0.95}}, "doubtful", "5%"),
        ({"stretches": np.array([1.3, 1, 0.5])}, "failed", "voxel sizes"),
        ({"ratios": np.array([1, 1, 1, 0.2])}, "doubtful", "25%"),
        ({"folded": 0.01}, "failed", "folds"),
        ({"folded": 0.01, "settings": {"min_jacobian": 0}}, "doubtful", "folds"),
    ],
)
def test_each_sign_of_trouble_is_named(changes, status, words):
    parts = {name: GOOD | changes.get(name, {}) for name in ("lungs", "body")}
    verdict = judge(
        parts,
        changes.get("stretches", np.ones(3)),
        changes.get("ratios", np.ones(9)),
        changes.get("folded", 0),
        Settings(**changes.get("settings", {})),
    )
    assert verdict.status == status
    assert words in " ".join(verdict.failures + verdict.cautions)
