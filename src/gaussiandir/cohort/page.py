"""A cohort's summary: its order, its totals and its page."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from gaussiandir.results.pictures.page import write_page

Row = Mapping[str, Any]

STATUSES = "error", "failed", "doubtful", "ok", "pending"
COLUMNS = (
    *("name", "line", "status", "method", "unit"),
    *("landmark_error", "landmark_error_before", "landmark_error_max", "dice", "dice_before", "dice_min"),
    *("similarity", "similarity_before", "min_jacobian", "folded_percent", "seconds", "fixed", "moving", "message"),
)
MOST_PICTURES = 24
_KINDS = {"mm": "scans", "px": "photographs"}
# Each score's column, its name, and the sign that makes the worst come first.
_SCORES = ("landmark_error", "Landmark error", -1), ("dice", "Dice", 1), ("similarity", "Similarity", 1)


def worst_first(rows: Iterable[Row]) -> list[Row]:
    """By status, and then by the best evidence that a pair has. Unlike scores are not compared."""

    def rank(row: Row) -> tuple[Any, ...]:
        scored = (
            (place, row["unit"], sign * row[key])
            for place, (key, _, sign) in enumerate(_SCORES)
            if row[key] is not None
        )
        return STATUSES.index(row["status"]), next(scored, (-1, "", 0)), row["line"]

    return sorted(rows, key=rank)


def totals(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """Each score over the pairs that have it, apart for scans and photographs."""
    rows, found = list(rows), []
    is_mixed = {row["unit"] for row in rows} >= _KINDS.keys()
    for key, name, sign in _SCORES:
        for unit, kind in _KINDS.items():
            if scored := [row for row in rows if row[key] is not None and row["unit"] == unit]:
                after, before = (np.array([row[column] for row in scored]) for column in (key, f"{key}_before"))
                found.append(
                    {
                        "key": key,
                        "name": name,
                        "kind": kind if is_mixed else "",
                        "unit": unit if key == "landmark_error" else "",
                        "pairs": len(scored),
                        "failed": sum(row["status"] == "failed" for row in scored),
                        "before": float(before.mean()),
                        "mean": float(after.mean()),
                        "median": float(np.median(after)),
                        "worst": float(sign * (sign * after).min()),
                    }
                )
    return found


def write_cohort_page(summary: Mapping[str, Any], thumbnails: Mapping[int, Path], path: Path) -> None:
    """`thumbnails` are JPEG files by the manifest's line. Only the worst are shown, which bounds the page's size."""
    rows = worst_first(summary["pairs"])
    drawn = [row["line"] for row in rows if row["line"] in thumbnails and thumbnails[row["line"]].is_file()]
    pictures = {line: base64.b64encode(thumbnails[line].read_bytes()).decode() for line in drawn[:MOST_PICTURES]}
    links = {row["line"]: f"./{quote(row['name'], safe='')}/" for row in rows if row["seconds"] is not None}
    values = {"rows": rows, "totals": totals(rows), "pictures": pictures, "links": links, **summary}
    write_page("cohort.html", path, most_pictures=MOST_PICTURES, **values)
