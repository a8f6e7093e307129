"""Puts the stand-ins where desktop code imports them from."""

import sys
import types

import slicer

from slicer_runtime import cli, ctk_widgets, node_selector, sample_data, scripted_bases, scripted_module


def _publish(name, source=None, names=()):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update({each: getattr(source, each) for each in names})
    if name.startswith("slicer."):
        setattr(slicer, name.removeprefix("slicer."), module)
    return module


def install():
    _publish("ctk", ctk_widgets, ["ctkCollapsibleButton"])
    _publish("SampleData", sample_data, ["SampleDataLogic"])
    _publish("slicer.modules")
    _publish("slicer.cli", cli, ["cancel", "createNode", "run", "runSync", "setNodeParameters"])
    _publish("slicer.ScriptedLoadableModule", scripted_bases, scripted_bases.__all__)
    i18n = _publish("slicer.i18n")
    i18n.tr = lambda text: text
    i18n.translate = lambda context, text: text
    for cls in (
        node_selector.qMRMLWidget,
        node_selector.qMRMLNodeComboBox,
        scripted_module.qSlicerScriptedLoadableModule,
        scripted_module.qSlicerScriptedLoadableModuleWidget,
    ):
        setattr(slicer, cls.__name__, cls)
