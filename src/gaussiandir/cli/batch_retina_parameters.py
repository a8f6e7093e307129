"""The parameters of the batch module for fundus photographs."""

from dataclasses import replace

from gaussiandir.cli import batch_parameters as gaussian
from gaussiandir.cli.batch_interface import Group, Interface, Parameter, setting_parameters, shared, text_parameter
from gaussiandir.retina.settings import RetinaSettings

_COLOUR_OR_GREY = {"type": "any", "fileExtensions": ".nrrd"}

_INPUTS = Group(
    "Inputs",
    "Two photographs of one eye, each a colour or grey volume of one slice. Parent transforms are ignored.",
    (
        Parameter("image", "fixedVolume", "Fixed photograph", "The one that stays where it is.", _COLOUR_OR_GREY),
        Parameter("image", "movingVolume", "Moving photograph", "The one that is warped onto it.", _COLOUR_OR_GREY),
    ),
    channel="input",
)
_METHOD = Group(
    "Method",
    "A model that is named on the Hugging Face hub is downloaded from there, as is retinaregnet's default.",
    (
        *setting_parameters(RetinaSettings, has_presets=False),
        text_parameter("model", "Model", "In place of the method's own network.", "PATH|NAME"),
        text_parameter("matcher", "Matcher", "SuperPoint with LightGlue, for eyeliner.", "PATH|NAME"),
    ),
)
_OUTPUTS = Group(
    "Outputs",
    "Choose at least one. Nothing is written if there is no reliable match.",
    (
        text_parameter("resultFolder", "Result folder", "For the whole result, in pixels, with its pictures."),
        *shared(gaussian.OUTPUTS, "outputTransform"),
        Parameter(
            "image",
            "outputVolume",
            "Warped photograph",
            "The moving photograph on the fixed one's pixels. Choose a vector volume for colour.",
            _COLOUR_OR_GREY,
        ),
        Parameter(
            "file", "outputMatches", "Matches file", "The matched points, in pixels.", {"fileExtensions": ".csv"}
        ),
        *shared(gaussian.OUTPUTS, "outputReport"),
    ),
    channel="output",
)
_EXAMPLE = Group(
    "Example",
    "Without photographs, a pair can be generated in place of a registration.",
    (
        Parameter(
            "file", "outputPhantom", "Generated pair", "With its landmarks, for NumPy.", {"fileExtensions": ".npz"}
        ),
    ),
    channel="output",
    advanced=True,
)
_VERDICT = replace(
    gaussian.RETURNED,
    parameters=(
        Parameter("string", "status", "Status", "ok or doubtful."),
        *shared(gaussian.RETURNED, "warnings", "similarityBefore", "similarityAfter", "foldedPercent"),
        Parameter("double", "largestMotion", "Largest motion (px)", "Of any fixed pixel.", default="0.000"),
        Parameter("integer", "matchCount", "Matches", "How many points were matched and kept.", default="0"),
        *shared(gaussian.RETURNED, "seconds"),
    ),
)
RETINA = Interface(
    "RetinaRegCLI",
    "Retina Registration Batch",
    f"Registration of two fundus photographs. {gaussian.NOTICE}",
    "[OPTION ...] --fixedVolume FILE --movingVolume FILE --resultFolder PATH",
    (
        _INPUTS,
        _METHOD,
        _OUTPUTS,
        replace(gaussian.SWITCHES, parameters=shared(gaussian.SWITCHES, "overwrite", "identifiers")),
        _EXAMPLE,
    ),
    _VERDICT,
    RetinaSettings,
)
