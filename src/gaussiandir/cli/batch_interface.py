"""How a batch module's parameters are defined, once for Slicer's XML and for the argument parser."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gaussiandir.batch_names import parameter_name
from gaussiandir.settings import AUTOMATIC, Defined, Definition, definitions

AS_PRESET = "preset"


@dataclass(frozen=True)
class Parameter:
    """`tag` and `attributes` are those of Slicer's XML. The name is the flag too, unless there is an `index`."""

    tag: str
    name: str
    label: str
    help: str
    attributes: Mapping[str, str] = field(default_factory=dict)
    default: str | None = None
    choices: tuple[str, ...] = ()
    index: int | None = None
    metavar: str = "NUMBER"


@dataclass(frozen=True)
class Group:
    label: str
    help: str
    parameters: tuple[Parameter, ...]
    channel: str = ""
    advanced: bool = False


@dataclass(frozen=True)
class Interface:
    """One batch module. `name` is that of its script and its XML."""

    name: str
    title: str
    description: str
    usage: str
    given: tuple[Group, ...]
    returned: Group | None = None
    settings: type[Defined] = Defined


def text_parameter(name: str, label: str, help: str, metavar: str = "PATH") -> Parameter:
    """Paths too are text: Slicer's own boxes take only a file or only a folder, and the latter cannot be empty."""
    return Parameter("string", name, label, help, metavar=metavar)


def shared(group: Group, *names: str) -> tuple[Parameter, ...]:
    return tuple(replace(parameter, index=None) for parameter in group.parameters if parameter.name in names)


def setting_parameters(group: type[Defined], *, has_presets: bool) -> tuple[Parameter, ...]:
    return tuple(_setting(name, definition, has_presets) for name, definition in definitions(group).items())


def _setting(name: str, definition: Definition, has_presets: bool) -> Parameter:
    # Slicer passes every number and every choice, touched or not, and leaves out only empty text.
    label = name.replace("_", " ").capitalize()
    default = AUTOMATIC if definition.default is None else definition.default
    otherwise = f"{'Without a preset' if has_presets else 'Default'}: {default}."
    if definition.choices:
        help, choices = f"{definition.help}. {otherwise}", (AS_PRESET,) * has_presets + definition.choices
        return Parameter("string-enumeration", parameter_name(name), label, help, default=choices[0], choices=choices)
    return Parameter("string", parameter_name(name), label, f"{definition.help}: {definition.allowed}. {otherwise}")
