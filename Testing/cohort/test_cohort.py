import re

import numpy as np
import pytest
from page_support import dom_of
from support import oblique_grid

from gaussiandir.cohort.page import COLUMNS, MOST_PICTURES, STATUSES, totals, worst_first, write_cohort_page
from gaussiandir.cohort.thumbnail import middle_plane, write_thumbnail


def rows_of(*pairs):
    rows = []
    for line, (name, status, scores) in enumerate(pairs, 2):
        measured = (
            {"unit": "mm", "seconds": 1.0, **{f"{key}_before": 0.5 for key in scores}, **scores} if scores else {}
        )
        rows.append(dict.fromkeys(COLUMNS) | {"name": name, "line": line, "status": status, "message": ""} | measured)
    return rows


def write(rows, thumbnails, path):
    counts = {status: sum(row["status"] == status for row in rows) for status in STATUSES}
    heading = {"manifest": "<i>.csv", "method": "gaussian", "preset": None, "settings": {}, "unused_columns": ["<i>"]}
    write_cohort_page(heading | {"counts": counts, "pairs": rows}, thumbnails, path)


ROWS = rows_of(
    ("near", "ok", {"landmark_error": 1.0, "dice": 0.1}),
    ("todo", "pending", {}),
    ("overlaps", "ok", {"dice": 0.9}),
    ("far & #1", "ok", {"landmark_error": 4.0}),
    ("misses", "ok", {"dice": 0.5}),
    ("unsure", "doubtful", {"landmark_error": 0.4}),
    ("<script>document.title='ran'</script>", "error", {}),
    ("eye", "failed", {"landmark_error": 90.0, "unit": "px"}),
)
ORDER = [8, 9, 7, 5, 2, 6, 4, 3]


def test_the_worst_come_first():
    assert [row["line"] for row in worst_first(ROWS)] == ORDER


def test_pixels_and_millimetres_are_not_averaged_together():
    found = [(total["key"], total["kind"], total["pairs"], total["mean"], total["worst"]) for total in totals(ROWS)]
    assert found == [
        ("landmark_error", "scans", 3, pytest.approx(1.8), 4),
        ("landmark_error", "photographs", 1, 90, 90),
        ("dice", "scans", 3, pytest.approx(0.5), 0.1),
    ]


def test_a_browser_shows_the_worst_first_and_names_as_text(tmp_path):
    write(ROWS, {}, tmp_path / "index.html")
    dom = dom_of(tmp_path / "index.html")
    assert list(map(int, re.findall(r"</th>\s*<td>(\d+)</td>", dom))) == ORDER
    assert "&lt;script&gt;document.title" in dom and "<script" not in dom and "<i>" not in dom
    assert 'href="./far%20%26%20%231/"' in dom


def test_only_the_worst_have_pictures(tmp_path):
    rows = rows_of(*((f"p{index}", "ok", {"dice": 1 - index / 100}) for index in range(40)))
    write_thumbnail(tmp_path / "one.jpg", *np.random.default_rng(0).random((3, 8, 8)))
    write(rows, {row["line"]: tmp_path / "one.jpg" for row in rows}, tmp_path / "index.html")
    shown = re.findall(r'alt="p(\d+),', (tmp_path / "index.html").read_text(encoding="utf-8"))
    assert list(map(int, shown)) == list(range(39, 39 - MOST_PICTURES, -1))


def test_a_tall_scan_is_shown_from_the_front_with_the_head_up():
    grid = oblique_grid((80, 20, 60))
    plane = middle_plane(grid)
    _, down, across = (plane.axes / plane.spacing).T
    assert down[2] < -0.9 and across[0] > 0.9
    assert np.allclose(plane.centre, grid.centre)
