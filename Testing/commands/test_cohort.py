from cohort_support import BRIEF_FLAGS, Study, row

COMMAND = f"cohort pairs.csv --out out --workers 0 {' '.join(BRIEF_FLAGS)}"


def test_a_bad_row_is_named_with_a_non_zero_exit_until_it_is_mended(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = Study(tmp_path).lists("b,typo.nrrd,b_moving.nrrd", row("a"))
    first = run(COMMAND)
    assert first.status == 3
    assert "error: line 2, 'b': " in first.err and "typo.nrrd" in first.err
    assert f"mean {study.error('a'):.2f}"[:-1] in first.out
    study.lists(row("b"), row("a"))
    second = run(COMMAND + " --quiet")
    assert (second.status, second.err) == (0, "")
    assert "1 registered, 1 kept" in second.out


def test_a_manifest_that_cannot_be_read_is_bad_input(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run(COMMAND)
    assert (outcome.status, "pairs.csv" in outcome.err, list(tmp_path.iterdir())) == (2, True, [])
