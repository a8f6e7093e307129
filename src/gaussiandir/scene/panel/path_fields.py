"""Choosing files and folders."""

from collections.abc import Callable

import qt

from gaussiandir.scene.panel import widgets
from gaussiandir.scene.panel.widgets import Widget

OnText = Callable[[str], object]


def ask_for_file(caption: str, kinds: str = "") -> str:
    return str(qt.QFileDialog.getOpenFileName(None, caption, "", kinds))


def ask_where(caption: str, name: str, kinds: str) -> str:
    return str(qt.QFileDialog.getSaveFileName(None, caption, name, kinds))


def ask_for_folder(caption: str) -> str:
    return str(qt.QFileDialog.getExistingDirectory(None, caption))


def browse_button(text: str, tip: str, ask: Callable[[str], str], on_choice: OnText) -> Widget:
    """Closing the dialog changes nothing."""
    return widgets.button(text, tip, lambda: (path := ask(tip.removesuffix("."))) and on_choice(path))


def add_result_folder(form: Widget, tip: str, select: Callable[..., None]) -> tuple[Widget, Widget, Widget]:
    """The line and the button that select `out`, and the box that selects `overwrite`."""
    row = (
        widgets.line(tip, lambda text: select(out=text)),
        browse_button("Folder…", "Choose a folder for the result.", ask_for_folder, lambda path: select(out=path)),
        widgets.check_box("Replace", "Replace a result that is in this folder.", lambda on: select(overwrite=on)),
    )
    form.addRow("Result folder:", widgets.row(*row))
    return row
