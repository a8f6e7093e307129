"""A cohort from the panel, with the real worker and its local cluster."""

import numpy as np
import psutil
import pytest
import slicer
from cohort_support import BRIEF, Study, row
from jobs_panel_support import browse, load_logic, open_panel, press
from panel_support import choose_text

from gaussiandir import Cancelled


def test_the_summary_has_the_worst_first_and_the_page_opens(desktop, tmp_path):
    study = Study(tmp_path).lists(row("a", "=1+1"), row("absent"))
    section = open_panel(desktop, settings=BRIEF).panel.cohort
    browse(desktop, section, "manifest", study.manifest)
    browse(desktop, section, "cohort_out", study.out)
    choose_text(section.fields["cohort_preset"], "Quick")
    table = press(desktop, section, "cohort").nodes["summary"]

    assert [table.GetCellText(line, table.GetColumnIndex("name")) for line in range(2)] == ["absent", "'=1+1"]
    errors = slicer.util.arrayFromTableColumn(table, "landmark_error")
    assert np.isnan(errors[0]) and errors[1] == pytest.approx(study.error("=1+1", "a"), abs=0.01) and errors[1] < 1
    assert [section.pairs.table.item(line, 1).text() for line in range(2)] == ["error", "ok"]
    assert "1 error, 1 ok" in section.outcome.text and desktop.dialogs.opened == [str(study.out / "index.html")]


@pytest.mark.slow
def test_cancel_ends_the_cluster_and_the_next_run_completes_the_cohort(windowless, tmp_path):
    study, logic = Study(tmp_path).lists(*(row("a", f"pair{number}") for number in range(12))), load_logic(windowless)
    run = logic.start_cohort(study.manifest, study.out, **BRIEF)
    windowless.wait_until(lambda: run.stage.endswith("pairs done") and not run.stage.startswith("0 "), timeout=300)
    processes = psutil.Process().children(recursive=True)
    assert len(processes) >= 2
    run.cancel()
    with pytest.raises(Cancelled, match="the same choices will complete it"):
        run.wait()
    windowless.wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in processes))

    summary = logic.start_cohort(study.manifest, study.out, **BRIEF).wait().report
    assert summary["counts"]["ok"] == 12 and 0 < summary["this_run"]["kept"] < 12
