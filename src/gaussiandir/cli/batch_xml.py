"""The XML from which Slicer builds a batch module's form and its command line."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gaussiandir.cli.batch_dense_parameters import DENSE, TRAINING
from gaussiandir.cli.batch_interface import Group, Interface, Parameter
from gaussiandir.cli.batch_jobs import WORKFLOWS
from gaussiandir.cli.batch_parameters import GAUSSIAN
from gaussiandir.cli.batch_retina_parameters import RETINA
from gaussiandir.version import __version__

INTERFACES = GAUSSIAN, DENSE, TRAINING, RETINA, WORKFLOWS
_SOURCES = {GAUSSIAN.name: "batch_parameters", RETINA.name: "batch_retina_parameters", WORKFLOWS.name: "batch_jobs"}
_HEADER = (
    '<?xml version="1.0" encoding="utf-8"?>\n'
    "<!-- Written by scripts/write_batch_xml.py from gaussiandir/cli/{}.py. Edit that instead. -->\n"
)


def module_description(module: Interface = GAUSSIAN) -> str:
    root = Element("executable")
    _add_texts(root, category="Registration", title=module.title, description=module.description)
    _add_texts(root, version=__version__, license="Apache-2.0", contributor="The GaussianDIR contributors")
    for group in filter(None, (*module.given, module.returned)):
        box = ElementTree.SubElement(root, "parameters", {"advanced": "true"} if group.advanced else {})
        _add_texts(box, label=group.label, description=group.help)
        box.extend([_element(parameter, group, group is module.returned) for parameter in group.parameters])
    ElementTree.indent(root)
    source = _SOURCES.get(module.name, "batch_dense_parameters")
    return _HEADER.format(source) + ElementTree.tostring(root, encoding="unicode") + "\n"


def _element(parameter: Parameter, group: Group, is_returned: bool) -> Element:
    element = Element(parameter.tag, dict(parameter.attributes))
    _add_texts(element, name=parameter.name, label=parameter.label, description=parameter.help)
    if parameter.index is not None:
        _add_texts(element, index=str(parameter.index))
    elif not is_returned:
        _add_texts(element, longflag=parameter.name)
    if group.channel:
        _add_texts(element, channel=group.channel)
    if parameter.default is not None:
        _add_texts(element, default=parameter.default)
    for choice in parameter.choices:
        _add_texts(element, element=choice)
    return element


def _add_texts(parent: Element, /, **texts: str) -> None:
    for tag, text in texts.items():
        ElementTree.SubElement(parent, tag).text = text
