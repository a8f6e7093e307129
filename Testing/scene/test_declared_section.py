"""A panel's section that is made from a command's declaration alone."""

import pytest
from declared_support import COUNT
from panel_support import MODULE, add_linear, add_points, choose, load_logic, settle, substitute_worker, type_into
from synthetic import rigid

from gaussiandir.commands.catalogue import COMMANDS
from gaussiandir.commands.dicom import DOSE
from gaussiandir.commands.worker import WORKER
from gaussiandir.errors import InputError, MissingExtra
from gaussiandir.scene.core.worker import Task, WorkerProcess
from gaussiandir.scene.panels.gaussian.panel import GaussianPanel


def test_a_declaration_gives_a_section_that_runs_it(desktop, tmp_path, monkeypatch):
    def answer(worker, read=WorkerProcess.answer):
        assert WORKER.main(["--jobFolder", str(worker.folder)]) == 0
        return read(worker)

    def press():
        button.register.click()
        run = section.logic.running
        desktop.wait_until(lambda: run.done and button.register.visible)
        settle(desktop)

    monkeypatch.setitem(COMMANDS, "count", COUNT)
    monkeypatch.setattr(GaussianPanel, "commands", (COUNT,))
    monkeypatch.setattr(WorkerProcess, "answer", answer)
    load_logic(desktop, substitute_worker(tmp_path, ""))
    section = desktop.open_panel(MODULE).panel.declared["count"]
    section.widget.collapsed, button = False, section.buttons["count"]
    assert [field.toolTip for field in section.fields.values()] == ["What to count.", "Lower points are left out."]
    assert button.obstacle.text == "Choose the points."

    points = add_points([[1, 2, 3], [4, 5, -6]])
    add_linear(rigid(shift=(0, 0, 10)), points)
    choose(section.fields["points"], points)
    press()
    assert section.outcome.text == "Points: 2", "as they are displayed"
    type_into(section.fields["least_height"], "20")
    press()
    assert button.message.text == "No point of `mine` is that high. Lower “Least height”."
    assert not section.outcome.visible


@pytest.mark.parametrize(
    ("error", "extra", "text"),
    [
        (InputError("Use `to='fixed'`, or `add`."), "", "Use “Carry to: fixed”, or “Dose to add”."),
        (InputError("Choose with `only`."), "", "Choose with only (in the Python console)."),
        (
            MissingExtra("dense", "It", ["torch"]),
            "",
            "It needs torch. Use the gaussiandir command, with its dense extra.",
        ),
        (MissingExtra("retina-diffusion", "It", ["diffusers"]), "retina", 'ensure_installed(extra="retina-diffusion")'),
    ],
)
def test_an_error_is_put_in_the_panels_words(error, extra, text):
    assert str(Task("dose", "dose", DOSE.options, extra).error(error.facts())).endswith(text)
