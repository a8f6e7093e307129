"""Stand-in for `slicer.cli`."""

import slicer


def createNode(cliModule, parameters=None):
    if not cliModule:
        return None
    node = cliModule.logic().CreateNodeInScene()
    setNodeParameters(node, parameters)
    return node


def setNodeParameters(node, parameters):
    """Raises where the desktop only prints and leaves the parameter unset."""
    setters = [
        (str, node.SetParameterAsString),
        (bool, node.SetParameterAsBool),
        (int, node.SetParameterAsInt),
        (float, node.SetParameterAsDouble),
        (slicer.vtkMRMLNode, node.SetParameterAsNode),
        (list | tuple, lambda name, values: node.SetParameterAsString(name, str(values)[1:-1])),
    ]
    known = {
        node.GetParameterName(group, index)
        for group in range(node.GetNumberOfParameterGroups())
        for index in range(node.GetNumberOfParametersInGroup(group))
    }
    for name, value in (parameters or {}).items():
        setter = next((setter for kind, setter in setters if isinstance(value, kind)), None)
        if name not in known:
            raise KeyError(f"{node.GetModuleTitle()} has no parameter {name}")
        if setter is None:
            raise TypeError(f"Parameter {name} has unsupported type {type(value).__name__}")
        setter(name, value)


def run(
    module, node=None, parameters=None, wait_for_completion=False, delete_temporary_files=True, update_display=True
):
    node = node or createNode(module)
    if node is None:
        return None
    setNodeParameters(node, parameters)
    logic = module.logic()
    logic.SetDeleteTemporaryFiles(int(delete_temporary_files))
    apply = logic.ApplyAndWait if wait_for_completion else logic.Apply
    apply(node, update_display)
    return node


def runSync(module, node=None, parameters=None, delete_temporary_files=True, update_display=True):
    return run(module, node, parameters, True, delete_temporary_files, update_display)


def cancel(node):
    """Does nothing, as on the desktop: use `node.Cancel()`."""
