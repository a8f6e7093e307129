import csv

import pytest

from gaussiandir.io.tables import write_spreadsheet


def cells(path, delimiter=","):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines(), delimiter=delimiter))


def test_numbers_stay_numbers_and_gaps_stay_empty(tmp_path):
    write_spreadsheet([{"a": -1 / 3, "b": None, "d": 'é, "x"', "unlisted": 1}], "abcd", tmp_path / "t.csv")
    assert cells(tmp_path / "t.csv") == [list("abcd"), [repr(-1 / 3), "", "", 'é, "x"']]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\t=1", " \r=1", "a\n=1", "a;=1", 'a; "=1'])
@pytest.mark.parametrize("delimiter", ",;")
def test_text_cannot_become_a_formula(tmp_path, text, delimiter):
    write_spreadsheet([{text: text}], [text], tmp_path / "t.csv")
    rows = cells(tmp_path / "t.csv", delimiter)
    assert len(rows) == 2
    assert all("1" in "".join(row) for row in rows)
    assert not any(cell.strip(' "').startswith(tuple("=+-@")) for row in rows for cell in row)
