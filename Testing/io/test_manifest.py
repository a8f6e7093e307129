import sys

import pytest

from gaussiandir.errors import InputError
from gaussiandir.io.manifest import read_manifest

CLEAN = "name,fixed,moving,fixed_points,native_spacing\nA01,scans/a.jpg,b.jpg,a.csv,1 1 2.5\n007,b.jpg,scans/a.jpg,,\n"
SAVED = {
    "clean": CLEAN,
    "from Excel": "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,,,\r\n",
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Pairs, fixed and moving\n\n" + CLEAN,
    "headings": CLEAN.replace("name,fixed,moving,fixed_points", "NAME,Fixed image,Moving,FixedPoints"),
    "backslashes": CLEAN.replace("/", "\\"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "remarks": CLEAN + "# skipped,b.jpg,b.jpg\n#end\n" + CLEAN.splitlines()[0],
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in ("scans/a.jpg", "b.jpg", "a.csv"):
        (tmp_path / name).touch()

    def read(text, encoding="utf-8", **options):
        (tmp_path / "pairs.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "pairs.csv", **options)

    return read


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, tmp_path, form):
    a, b = tmp_path / "scans/a.jpg", tmp_path / "b.jpg"
    assert [(row.name, row.files, row.others, row.problem) for row in read(SAVED[form])] == [
        ("A01", {"fixed": a, "moving": b, "fixed_points": tmp_path / "a.csv"}, {"native_spacing": "1 1 2.5"}, None),
        ("007", {"fixed": b, "moving": a}, {}, None),
    ]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        *((f"{name},b.jpg,b.jpg", "folder's name") for name in ("../up", "..", "/root", r"a\b", "C:x", "nul.x", "a.")),
        ("x" * 300 + ",b.jpg,b.jpg", "folder's name"),
        ("ÉTÉ,b.jpg,b.jpg", "Line 2 already"),
        ("e\u0301te\u0301,b.jpg,b.jpg", "Line 2 already"),
        (",b.jpg,b.jpg", "no name"),
        ("x,b.jpg", "no moving"),
        ("x,y,b.jpg,b.jpg", "4 cells"),
        ("x,b.jpg,c.jpg", "c.jpg, does not exist"),
        (r"x,b.jpg,Q:\scans\a.jpg", r"Q:\scans\a.jpg"),
        ("#12,b.jpg,b.jpg", "comment or a pair"),
    ],
)
def test_a_bad_row_is_kept_with_its_line_and_the_rest_are_read(read, row, problem):
    first, bad, last = read(f"name,fixed,moving\nété,b.jpg,b.jpg\n\n{row}\nlast,b.jpg,b.jpg\n")
    assert (first.problem, last.problem, last.name, bad.line) == (None, None, "last", 4)
    assert problem in bad.problem


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no header"),
        ("A01,a.jpg,b.jpg\n", {}, "no header"),
        ("name,fixed,moving\n", {}, "lists no pairs"),
        ("name,fixed,moving,Fixed\nx,a,b,c\n", {}, "line 1: two columns"),
        ('name,fixed,moving\nx,a,b\n"y,a,b\n', {}, "line 3: .*quotation marks"),
        (CLEAN, {"required": ["moving_points"]}, "lacks moving_points"),
        (CLEAN, {"encoding": "utf-16"}, "CSV UTF-8"),
    ],
)
def test_a_file_that_is_no_manifest_is_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_cell_may_choose_a_series_or_a_channel(read):
    (only,) = read("name,fixed,moving\nx,scans#CT 1/2,b.jpg#2\n")
    assert only.problem is None


def test_a_name_that_the_file_system_cannot_spell_is_a_bad_row(read, monkeypatch):
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: "ascii")
    bad, good = read("name,fixed,moving\nZoë,b.jpg,b.jpg\nZoe,b.jpg,b.jpg\n")
    assert "folder's name" in bad.problem and good.problem is None
