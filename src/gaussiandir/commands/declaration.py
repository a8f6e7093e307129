"""How a command and its options are declared, once for the shell, Slicer's XML, the worker and the panels' forms."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.errors import FailedResult, FailedResultWarning, InputError
from gaussiandir.progress import ProgressCallback
from gaussiandir.settings import AUTOMATIC, Definition, SettingGroup, definitions, preset_names

Row = tuple[str, str]


@dataclass(frozen=True)
class Kind:
    """What an option holds. `tag` and `attributes` are those of Slicer's XML; `nodes` are the classes that fit."""

    metavar: str
    tag: str = "string"
    parse: Callable[[str], Any] = str
    attributes: Mapping[str, str] = field(default_factory=dict)
    nodes: tuple[str, ...] = ()


def file_of(extensions: str) -> Kind:
    return Kind("FILE", "file", Path, {"fileExtensions": extensions})


IMAGE = Kind("IMAGE", "image", Path, nodes=("vtkMRMLScalarVolumeNode",))
PHOTOGRAPH = replace(IMAGE, attributes={"type": "any", "fileExtensions": ".nrrd"})
LABELS = Kind("IMAGE", "image", Path, {"type": "label"}, ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"))
ITK_TRANSFORM = Kind("FILE", "transform", Path, {"fileExtensions": ".h5"}, ("vtkMRMLTransformNode",))
_MARKUPS = {"fileExtensions": ".mrk.json", "coordinateSystem": "lps", "multiple": "true"}
POINTS = Kind("FILE", "pointfile", Path, _MARKUPS, ("vtkMRMLMarkupsFiducialNode",))
TABLE = Kind("FILE", "table", Path, {"fileExtensions": ".tsv"})
FILE = Kind("FILE", "file", Path)
FOLDER = Kind("DIR", parse=Path)  # Text in the XML, as Slicer's own box for a folder cannot be empty.
TEXT = Kind("TEXT")
NUMBER = Kind("X", parse=float)
SWITCH = Kind("", "boolean")


@dataclass(frozen=True)
class Option:
    """An input, an output or a setting. `keyword` is what `run` and the messages call it, and `label` what a form does.

    An option that is not given is not passed on, so `default` only tells what `run` then takes.
    """

    keyword: str
    kind: Kind
    label: str
    help: str
    metavar: str = ""
    choices: tuple[str, ...] = ()
    default: Any = None
    positional: bool = False
    required: bool = False
    count: int | str | None = None  # of values after the flag, as argparse's nargs
    repeatable: bool = False
    group: str = ""  # its heading in --help
    own_flag: str = ""
    own_parameter: str = ""
    definition: Definition | None = None  # of a setting

    @property
    def flag(self) -> str:
        return self.own_flag or "--" + self.keyword.replace("_", "-")

    @property
    def parameter(self) -> str:
        """Its name in a batch module."""
        first, *rest = self.keyword.split("_")
        return self.own_parameter or first + "".join(word.capitalize() for word in rest)

    @property
    def placeholder(self) -> str:
        """What stands for its value in a usage line."""
        return self.metavar or "|".join(self.choices) or self.kind.metavar

    def converted(self, value: Any) -> Any:
        """A form's or a batch module's text, as the shell would pass it."""
        if not isinstance(value, str):
            return value
        try:
            parsed = self.kind.parse(value)
        except ValueError as error:
            raise InputError(f"`{self.keyword}` cannot be {value!r}. Give a number.") from error
        return [parsed] if self.repeatable or self.count == "+" else parsed

    def but(self, **changes: Any) -> "Option":
        return replace(self, **changes)


def both_roles(keyword: str, kind: Kind, label: str, help: str, **others: Any) -> tuple[Option, Option]:
    """An option for the fixed and one for the moving image. Each text has {} where the role goes."""
    fixed, moving = (
        Option(keyword.format(role), kind, label.format(role.capitalize()), help.format(role), **others)
        for role in ("fixed", "moving")
    )
    return fixed, moving


def setting_options(
    group: type[SettingGroup], names: Iterable[str] = (), heading: str = "settings"
) -> tuple[Option, ...]:
    """Their values stay text, which the group checks and converts."""
    options = []
    for name in names or definitions(group):
        setting = definitions(group)[name]
        default = AUTOMATIC if setting.default is None else setting.default
        help = f"{setting.help} ({setting.unit + '; ' if setting.unit else ''}default {default})."
        metavar = "" if setting.choices else "N" if setting.kind is int else "X"
        label = name.replace("_", " ").capitalize()
        options.append(
            Option(name, TEXT, label, help, metavar, setting.choices, default, group=heading, definition=setting)
        )
    return tuple(options)


class Note(str):
    """A line of a summary that is no result, so that a shell prints it on standard error."""


@dataclass(frozen=True)
class Verdict:
    """Ends a summary. `is_own` says that the command made the registration, and so fails if that did."""

    status: str
    warnings: Sequence[str]
    is_own: bool = False


Summary = Iterator[str | Row | Verdict]
DID_NOT_WORK = 3


@dataclass(frozen=True)
class Command:
    """`run` takes the options by keyword, and `progress` if it `shows_progress`. `summarise` tells what it returned.

    `extra` names the packages that its worker needs in Slicer. With `refuses_failed`, it takes `use_failed`, without
    which a failed result is an error. `batch_module` is the name of one to make from the declaration alone.
    """

    name: str
    help: str
    run: Callable[..., Any]
    summarise: Callable[[Any, Mapping[str, Any]], Summary]
    inputs: tuple[Option, ...] = ()
    outputs: tuple[Option, ...] = ()
    settings: type[SettingGroup] = SettingGroup
    only_settings: tuple[str, ...] = ()
    extra: str = "workflows"
    shows_progress: bool = True
    refuses_failed: bool = False
    batch_module: str = ""

    @cached_property
    def options(self) -> dict[str, Option]:
        settings = setting_options(self.settings, self.only_settings)
        given = *self.inputs, *self.outputs, *[USE_FAILED] * self.refuses_failed, *settings
        return {option.keyword: option for option in given}

    def __getitem__(self, keyword: str) -> Option:
        return self.options[keyword]

    def execute(self, given: Mapping[str, Any], progress: ProgressCallback | None) -> Any:
        """What `run` returns. A mistake in a setting need not wait for its imports."""
        names = self.only_settings or definitions(self.settings)
        self.settings().updated({name: given[name] for name in names if name in given})
        keywords = dict(given) | ({"progress": progress} if self.shows_progress else {})
        with warnings.catch_warnings():
            if self.refuses_failed and not keywords.pop("use_failed", False):
                warnings.simplefilter("error", FailedResultWarning)
            try:
                return self.run(**keywords)
            except FailedResultWarning as failure:
                remedy = "Register again, or pass `use_failed=True` to go on all the same."
                raise FailedResult(f"{failure} {remedy}") from failure


def library(function: str) -> Callable[..., Any]:
    """A public function of the package, which is imported only when it is called."""
    return lambda **keywords: getattr(gaussiandir, function)(**keywords)


# The options that several commands have.
RESULT = Option("result", FOLDER, "Result", "The folder that register wrote, or a DICOM REG file.", positional=True)
OUT = Option("out", FOLDER, "Result folder", "The folder for the result.", required=True)
OVERWRITE = Option("overwrite", SWITCH, "Replace", "Replace output that exists. Other files stay.")
IDENTIFIERS = Option("identifiers", SWITCH, "Store paths", "Store the inputs' paths, which may name the patient.")
USE_FAILED = Option("use_failed", SWITCH, "", "Go on even if the registration failed.")
QUIET = Option("quiet", SWITCH, "", "Show no progress.")
VOXEL_INDICES = Option("voxel_indices", SWITCH, "", "Points are 1-based column, row and slice, as DIR-Lab's are.")
VOXEL_SIZE = Option(
    "voxel_size",
    TEXT,
    "Voxel size",
    "Of TIFF or OME-Zarr, in place of what it states: in micrometres unless a unit follows, as in 6.45,6.45,10.",
    "X,Y,Z",
)
PRESET = Option(
    "preset",
    TEXT,
    "Preset",
    f"Settings for one kind of image, in place of those that follow from the images: {', '.join(preset_names())}.",
    "NAME",
)
SETTINGS_FILE = Option(
    "settings",
    file_of(".toml,.json"),
    "Settings file",
    "TOML, JSON or an earlier report.json. It overrides the preset, and single settings override both.",
    own_parameter="settingsFile",
)
FAST = Option("fast", SWITCH, "Fast", "Short for --effort fast.")
LANDMARKS = both_roles("{}_points", POINTS, "{} points", "Landmarks in the {} image. The two lists pair up by row.")
REG_SCANS = both_roles("{}", IMAGE, "", "The {} scan of a REG file, to check its direction and give it a grid.")
_PEM = " A PEM file; by default, as Dask is configured."
CLUSTER = tuple(
    Option(keyword, TEXT, label, help, "ADDRESS" if keyword == "scheduler" else "FILE", group="your own Dask cluster")
    for keyword, label, help in (
        ("scheduler", "Scheduler", "Your Dask cluster, as in tls://HOST:8786. Its workers must reach the paths."),
        ("tls_ca_file", "TLS authority", "The certificate of the cluster's authority." + _PEM),
        ("tls_cert", "TLS certificate", "Your certificate for the cluster." + _PEM),
        ("tls_key", "TLS key", "Its key, unless that is in the same file." + _PEM),
    )
)
