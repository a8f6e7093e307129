"""Reaches Slicer's ModuleDescription, which has no Python wrapper, through its C++ symbols."""

import ctypes
import functools
import sys
from pathlib import Path

import slicer_core

OBJECT_BYTES = 16384  # Ample room for the C++ objects, whose sizes are not exported.
MESSAGE_OFFSET = 12  # In ModuleProcessInformation: after the abort flag and two floats.

PARSER = "third_party.libs/libModuleDescriptionParser.so"
NEW_STRING = "_ZNSsC1EPKcRKSaIcE"  # The libraries use the old libstdc++ string ABI.


@functools.cache
def _library(name):
    return ctypes.CDLL(name if name.startswith("libstdc++") else str(Path(slicer_core.__file__).parent / name))


def _call(library, symbol, *arguments, returns=None):
    function = getattr(_library(library), symbol)
    function.argtypes = [ctypes.c_void_p] * len(arguments)
    function.restype = returns
    return function(*arguments)


def _string(text):
    string = ctypes.create_string_buffer(64)
    _call("libstdc++.so.6", NEW_STRING, string, str(text).encode(), ctypes.create_string_buffer(8))
    return string


def _address(vtk_object):
    return int(vtk_object.__this__.split("_")[1], 16)


def describe(logic, script):
    """Parse the XML beside `script`, and have `logic` run the script with this Python."""
    xml = script.with_suffix(".xml")
    description = ctypes.create_string_buffer(OBJECT_BYTES)
    _call(PARSER, "_ZN17ModuleDescriptionC1Ev", description)
    parse = "_ZN23ModuleDescriptionParser5ParseERKSsR17ModuleDescription"
    parser = ctypes.create_string_buffer(OBJECT_BYTES)
    if _call(PARSER, parse, parser, _string(xml.read_text(encoding="utf-8")), description, returns=ctypes.c_int):
        raise ValueError(f"Slicer's parser rejects {xml}")
    _call(PARSER, "_ZN17ModuleDescription7SetTypeERKSs", description, _string("CommandLineModule"))
    _call(PARSER, "_ZN17ModuleDescription9SetTargetERKSs", description, _string(script))
    _call(PARSER, "_ZN17ModuleDescription11SetLocationERKSs", description, _string(sys.executable))
    set_default = "_ZN23vtkSlicerCLIModuleLogic27SetDefaultModuleDescriptionERK17ModuleDescription"
    _call("libvtkSlicerBaseLogic.so", set_default, _address(logic), description)


def progress_message(node):
    """The last <filter-comment> or <filter-name>. On the desktop, only the C++ progress bar can read it."""
    get_description = "_ZN28vtkMRMLCommandLineModuleNode20GetModuleDescriptionEv"
    description = _call("libMRMLCLI.so", get_description, _address(node), returns=ctypes.c_void_p)
    information = _call(PARSER, "_ZN17ModuleDescription21GetProcessInformationEv", description, returns=ctypes.c_void_p)
    return ctypes.string_at(information + MESSAGE_OFFSET).decode()
