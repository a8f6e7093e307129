"""Records the dialogs that would block on the desktop, and answers them as the test has planned."""

from collections import deque
from typing import NamedTuple

import qt
import slicer

BOX = qt.QMessageBox
KINDS = {BOX.Information: "info", BOX.Warning: "warning", BOX.Critical: "error", BOX.Question: "question"}


class Dialog(NamedTuple):
    kind: str  # info, warning, error, question, text or file
    text: str
    details: str = ""


class Dialogs:
    def __init__(self):
        self.shown = []
        self.opened = []  # The files that went to the browser.
        self._answers = deque()
        qt.QDesktopServices.openUrl = staticmethod(lambda url: self.opened.append(url.toLocalFile()))
        # Every slicer.util.*Display function ends here, so they all stay real.
        slicer.util.messageBox = self._message_box
        qt.QInputDialog.getText = staticmethod(lambda parent, title, label, *_: self._ask(Dialog("text", label)))
        for name in ("getOpenFileName", "getSaveFileName", "getExistingDirectory"):
            setattr(qt.QFileDialog, name, staticmethod(self._choose_file))
        for name in ("information", "warning", "critical", "question"):
            setattr(BOX, name, staticmethod(_refuse))
        for cls in (qt.QDialog, BOX):
            cls.exec = cls.exec_ = _refuse

    def answer(self, *answers):
        """Queue True or False for each confirmation, and a string ("" cancels) for each text or file dialog."""
        self._answers.extend(answers)

    def texts(self, kind=None):
        return [dialog.text for dialog in self.shown if kind in (None, dialog.kind)]

    def _ask(self, dialog):
        self.shown.append(dialog)
        if not self._answers:
            raise AssertionError(f"No answer was queued for {dialog}")
        return self._answers.popleft()

    def _choose_file(self, parent=None, caption="", *_):
        return str(self._ask(Dialog("file", caption)))

    def _message_box(self, text, parent=None, **options):
        dialog = Dialog(KINDS.get(options.get("icon"), "info"), str(text), options.get("detailedText", ""))
        buttons = options.get("standardButtons", BOX.Ok)
        for accept, decline in [(BOX.Ok, BOX.Cancel), (BOX.Yes, BOX.No), (BOX.Retry, BOX.Close)]:
            if buttons & accept and buttons & decline:
                return accept if self._ask(dialog) else decline
        self.shown.append(dialog)
        return BOX.Ok


def _refuse(*_):
    raise AssertionError("This dialog would block the test for ever: use slicer.util's display functions")
