"""Loads a scripted module's file and builds its panel, in the desktop's order."""

import importlib.util
import sys

import qt
import slicer

from slicer_runtime.node_selector import qMRMLWidget
from slicer_runtime.pythonqt import stand_in


@stand_in
class qSlicerScriptedLoadableModuleWidget(qMRMLWidget):
    def __init__(self, widget_class):
        super().__init__()
        self._entered = False
        qt.QVBoxLayout(self)
        self._widget = widget_class(self)

    @property
    def isEntered(self):
        return self._entered

    def self(self):
        return self._widget

    def enter(self):
        self._entered = True
        getattr(self._widget, "enter", lambda: None)()

    def exit(self):
        self._entered = False
        getattr(self._widget, "exit", lambda: None)()


class qSlicerScriptedLoadableModule:
    __slots__ = (
        "_representation",
        "_source",
        "acknowledgementText",
        "categories",
        "contributors",
        "dependencies",
        "helpText",
        "hidden",
        "icon",
        "name",
        "path",
        "title",
    )

    def __init__(self, path):
        if path.read_text(encoding="utf-8").startswith("#!"):
            raise ValueError(f"Slicer takes {path.name} for a CLI module, because it starts with #!")
        self.name, self.path = path.stem, str(path)
        self.title = self.helpText = self.acknowledgementText = ""
        self.categories, self.contributors, self.dependencies = [], [], []
        self.hidden, self.icon = False, qt.QIcon()
        self._representation = None

        sys.path.insert(0, str(path.parent))
        spec = importlib.util.spec_from_file_location(self.name, path)
        self._source = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self._source)
        setattr(slicer.modules, f"{self.name}Instance", getattr(self._source, self.name)(self))

    def widgetRepresentation(self):
        if self._representation is None:
            self._representation = qSlicerScriptedLoadableModuleWidget(getattr(self._source, f"{self.name}Widget"))
            setattr(slicer.modules, f"{self.name}Widget", self._representation.self())
            self._representation.self().setup()
            self._representation.setMRMLScene(slicer.mrmlScene)
        return self._representation
