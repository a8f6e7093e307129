"""The manual's examples for Slicer's console, and the links of its Slicer pages."""

import inspect
import re

import pytest
from batch_support import ROOT
from manual_support import example, whole_manual
from panel_support import distances, load_logic, settle, world_points

DOCS = ROOT / "docs"


@pytest.mark.parametrize("started", ["desktop", pytest.param("windowless", marks=pytest.mark.slow)])
def test_the_examples_run_in_order(request, started, capsys):
    application, names = request.getfixturevalue(started), {}
    logic = load_logic(application)
    blocking, starting, showing = (
        example("python", text) for text in ("GaussianDIRModuleLogic()", "run.when_done", "result = run.wait()")
    )

    exec(blocking, names)
    assert capsys.readouterr().out == "ok Exhale to Inhale\n"
    assert names["result"].jacobian is not None
    assert distances(world_points(names["carried"]), world_points(names["inhale_points"])).mean() < 1

    exec(starting, names)
    assert not names["run"].done
    application.wait_until(lambda: names["run"].done)
    assert capsys.readouterr().out == "ok\n"

    exec(showing, names)
    settle(application)
    assert names["result"].report["settings"]["steps"] == logic.selection.settings["steps"] == 400
    assert 0 < names["worst"].error < 2 and logic.displays.comparison == "checkerboard"
    assert logic.selection.preset == "Quick lungs"


def test_the_page_names_every_argument(windowless):
    arguments = inspect.signature(load_logic(windowless).start).parameters.values()
    assert [
        each.name for each in arguments if each.kind == each.KEYWORD_ONLY and f"`{each.name}`" not in whole_manual()
    ] == []


def test_every_link_leads_somewhere_and_every_screenshot_is_shown():
    reached = set()
    for page in DOCS.glob("slicer*.md"):
        for file, anchor in re.findall(r"\]\(([^#)]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            reached.add(target := (DOCS / (file or page.name)).resolve())
            assert target.is_file(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]
    for page in DOCS.glob("*.md"):
        reached |= {
            (DOCS / file).resolve() for file in re.findall(r"\]\((\S+\.png)\)", page.read_text(encoding="utf-8"))
        }
    assert set((ROOT.resolve() / "Resources/Screenshots").iterdir()) <= reached
