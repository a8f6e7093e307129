"""The `qt` module: PySide6's classes, changed in place to behave as they do under PythonQt.

Changing them in place also covers the objects that Qt makes itself, such as a table's header.
"""

import enum
import inspect
import sys
import types

from PySide6 import QtCore, QtGui, QtWidgets

from slicer_runtime.signals import Signal, signal_table

# Qt 5 has contentsMargins only as a method, and PythonQt keeps singleShot for the static function.
NOT_PROPERTIES = {"contentsMargins", "singleShot"}
PYSIDE_ONLY = {"Signal", "SignalInstance", "Slot", "Property", "QEnum", "QFlag"}

_native_connect = QtCore.QObject.connect
_native_get_attribute = QtCore.QObject.__getattribute__


def _method(cls, name):
    """The accessor of that name, unless it is static."""
    found = getattr(cls, name, None)
    return found if inspect.ismethoddescriptor(found) else None


class QtProperty:
    def __init__(self, cls, meta_property):
        self.name = meta_property.name()
        self.writable = meta_property.isWritable()
        self.hidden = getattr(cls, self.name, self)
        self.getter = _method(cls, self.name)
        self.setter = _method(cls, f"set{self.name[0].upper()}{self.name[1:]}")

    def __get__(self, instance, owner):
        if instance is None:
            return self.hidden
        return self.getter(instance) if self.getter else QtCore.QObject.property(instance, self.name)

    def __set__(self, instance, value):
        if not self.writable:
            raise AttributeError(f"Property '{self.name}' of {type(instance).__name__} object is not writable")
        current = self.__get__(instance, None)
        if isinstance(current, enum.Enum):
            value = type(current)(value)
        if self.setter:
            self.setter(instance, value)
        elif not instance.setProperty(self.name, value):
            raise AttributeError(f"Property '{self.name}' does not accept {value!r}")


def stand_in(cls):
    """Mark a class that is C++ on the desktop, and so takes no new attributes."""
    cls._stand_in = True
    return cls


def _set_attribute(self, name, value):
    cls = type(self)
    descriptor = inspect.getattr_static(cls, name, None)
    if hasattr(descriptor, "__set__"):
        descriptor.__set__(self, value)
    elif cls.__module__.startswith("PySide6") or ("_stand_in" in vars(cls) and not name.startswith("_")):
        raise AttributeError(f"'{name}' does not exist on {cls.__name__}, and C++ objects take no new attributes")
    else:
        vars(self)[name] = value


def _signal(sender, signature):
    signature = QtCore.QMetaObject.normalizedSignature(signature.removeprefix("2")).toStdString()
    signals = signal_table(sender)
    if signature not in signals:
        if sender.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(sender).__name__} has no signal {signature}")
        signal = signals[signature] = Signal(sender)
        _native_connect(sender, QtCore.SIGNAL(signature), lambda *arguments: signal(*arguments))
    return signals[signature]


def _connect(self, signature, slot):
    return _signal(self, signature).connect(slot)


def _disconnect(self, signature, slot=None):
    return _signal(self, signature).disconnect(slot)


def _get_attribute(self, name):
    # PySide resolves these two before it looks at the class, so they cannot simply be replaced there.
    replacement = {"connect": _connect, "disconnect": _disconnect}.get(name)
    return replacement.__get__(self) if replacement else _native_get_attribute(self, name)


def _properties(cls):
    meta = cls.staticMetaObject
    found = (meta.property(index) for index in range(meta.propertyCount()))
    return [QtProperty(cls, each) for each in found if each.name() not in NOT_PROPERTIES]


def install():
    qt = types.ModuleType("qt")
    for module in (QtCore, QtGui, QtWidgets):
        for name in dir(module):
            if name.startswith("Q") and name not in PYSIDE_ONLY:
                setattr(qt, name, getattr(module, name))

    classes = [cls for cls in vars(qt).values() if isinstance(cls, type) and issubclass(cls, QtCore.QObject)]
    # Collect every accessor before any is hidden, since subclasses inherit them.
    for cls, properties in [(cls, _properties(cls)) for cls in classes]:
        for each in properties:
            setattr(cls, each.name, each)
        cls.__setattr__ = _set_attribute
        cls.__getattribute__ = _get_attribute
    QtCore.QObject.className = lambda self: self.metaObject().className()
    QtWidgets.QWidget.name = inspect.getattr_static(QtWidgets.QWidget, "objectName")
    sys.modules["qt"] = qt
