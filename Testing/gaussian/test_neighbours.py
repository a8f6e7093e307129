import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from gaussiandir.gaussian.neighbours import bucketed, nearest


@given(
    seed=st.integers(0, 999), size=st.integers(1, 400), layout=st.sampled_from(["box", "plane", "clumps", "lattice"])
)
def test_neighbours_are_a_k_d_tree_s(seed, size, layout):
    random = np.random.default_rng(seed)
    points = random.random((size, 3))
    points = {"box": points, "plane": points * (0, 1, 1), "clumps": points**6, "lattice": np.round(points * 4) / 4}[
        layout
    ]
    queries, count = random.uniform(-1, 2, (100, 3)), min(size, 12)
    ids, distances = nearest(bucketed(points.astype(np.float32)), queries, 12)
    np.testing.assert_allclose(distances, KDTree(points).query(queries, range(1, count + 1))[0], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(points[ids] - queries[:, None], axis=-1), distances, atol=1e-5)
    assert all(len(set(row)) == count for row in ids)
