"""PythonQt's way of connecting: by signature string, handing a slot only the arguments that it takes."""

import inspect
import sys


def call_slot(slot, arguments):
    """As in Qt, an exception goes to `sys.excepthook` and not to whoever emitted the signal."""
    try:
        slot(*arguments[: _argument_count(slot)])
    except Exception:
        sys.excepthook(*sys.exc_info())


def _argument_count(slot):
    if not (inspect.isfunction(slot) or inspect.ismethod(slot)):
        return None
    code = slot.__code__
    return None if code.co_flags & inspect.CO_VARARGS else code.co_argcount - inspect.ismethod(slot)


class Signal:
    """A stand-in's signal. PySide's own cannot name VTK types in a signature."""

    def __init__(self, owner):
        self._owner = owner
        self._slots = []

    def connect(self, slot):
        self._slots.append(slot)
        return True

    def disconnect(self, slot=None):
        before = len(self._slots)
        self._slots = [other for other in self._slots if slot is not None and other != slot]
        return len(self._slots) < before

    def __call__(self, *arguments):
        if not self._owner.signalsBlocked():
            for slot in list(self._slots):
                call_slot(slot, arguments)


def signal_table(owner):
    return vars(owner).setdefault("_signals", {})


def declare(owner, *signatures):
    """Give a stand-in its signals. Among overloads, the first is the one reached as an attribute."""
    for signature in signatures:
        signal = signal_table(owner)[signature] = Signal(owner)
        vars(owner).setdefault(signature.partition("(")[0], signal)
