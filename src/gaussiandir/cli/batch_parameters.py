"""The parameters of the Gaussian batch module."""

from gaussiandir.cli.batch_interface import AS_PRESET, Group, Interface, Parameter, setting_parameters
from gaussiandir.settings import Settings, preset_names

NO_PRESET = "none"
NOTICE = "Parent transforms of the inputs are ignored. Research software, not a medical device."
DESCRIPTION = (
    "Rigid, affine or deformable registration, with Gaussian control points. Parent transforms of the inputs are "
    "ignored: harden them first, or use the GaussianDIR panel, which registers volumes as they are displayed. "
    "Research software, not a medical device."
)


_LABELS = {"type": "label"}
_TRANSFORM = {"fileExtensions": ".h5"}
_POINTS = {"fileExtensions": ".mrk.json", "coordinateSystem": "lps", "multiple": "true"}

INPUTS = Group(
    "Inputs",
    "What to register. Parent transforms are ignored.",
    (
        Parameter("image", "fixedVolume", "Fixed volume", "The image that stays where it is.", index=0),
        Parameter("image", "movingVolume", "Moving volume", "The image that is warped onto the fixed one.", index=1),
        Parameter("image", "fixedMask", "Fixed mask", "Compare only where this is above 0.", _LABELS),
        Parameter("image", "movingMask", "Moving mask", "The same, in the moving image.", _LABELS),
        Parameter(
            "transform", "initialTransform", "Initial transform", "Where to start. The result includes it.", _TRANSFORM
        ),
        Parameter(
            "pointfile", "fixedPoints", "Fixed landmarks", "They score the result, and do not guide it.", _POINTS
        ),
        Parameter("pointfile", "movingPoints", "Moving landmarks", "The same landmarks, in the same order.", _POINTS),
    ),
    channel="input",
)
GUIDANCE = Group(
    "Guidance",
    "Point pairs that the transform has to match. Landmarks among them are not scored.",
    (
        Parameter("pointfile", "fixedGuidance", "Fixed guidance", "Places in the fixed image.", _POINTS),
        Parameter("pointfile", "movingGuidance", "Moving guidance", "The same places, in the same order.", _POINTS),
        Parameter(
            "transform",
            "refineTransform",
            "Transform to refine",
            "An earlier result, which is fitted again around the guidance points only.",
            _TRANSFORM,
        ),
        Parameter(
            "file",
            "refineReport",
            "Its report",
            "That result's guidance points stay in force, and its settings apply unless a preset or a file is given.",
            {"fileExtensions": ".json"},
        ),
    ),
    channel="input",
)
PRESET = Group(
    "Preset",
    "A settings file overrides the preset, and single settings override both.",
    (
        Parameter(
            "string-enumeration",
            "preset",
            "Preset",
            "Settings for one kind of image. With none, they are chosen from the images.",
            default=NO_PRESET,
            choices=(NO_PRESET, *preset_names()),
        ),
        Parameter(
            "file",
            "settingsFile",
            "Settings file",
            "TOML, JSON or an earlier report.",
            {"fileExtensions": ".toml,.json"},
        ),
    ),
    channel="input",
)
OUTPUTS = Group(
    "Outputs",
    "Choose at least one.",
    (
        Parameter(
            "transform",
            "outputTransform",
            "Transform",
            "Aligns the moving volume when that is put under it. In ITK's terms, from fixed points to moving points.",
            _TRANSFORM,
        ),
        Parameter("image", "outputVolume", "Warped volume", "The moving image on the fixed grid."),
        Parameter(
            "image", "outputJacobian", "Jacobian map", "Each fixed voxel's volume in the moving image over its own."
        ),
        Parameter("image", "outputMagnitude", "Displacement magnitude", "How far each fixed voxel moves, in mm."),
        Parameter(
            "pointfile", "outputControlPoints", "Control points", "The Gaussians' centres in the fixed image.", _POINTS
        ),
        Parameter(
            "table",
            "outputLandmarkErrors",
            "Landmark errors",
            "Each landmark's error in mm, worst first. Needs both lists of landmarks.",
            {"fileExtensions": ".tsv"},
        ),
        Parameter(
            "file", "outputReport", "Report file", "The verdict, settings and timings.", {"fileExtensions": ".json"}
        ),
        Parameter(
            "file",
            "outputGaussians",
            "Gaussians file",
            "Their centres, widths and translations, for NumPy.",
            {"fileExtensions": ".npz"},
        ),
    ),
    channel="output",
)
SWITCHES = Group(
    "Saving",
    "When to write the outputs.",
    (
        Parameter("boolean", "overwrite", "Replace files", "Replace output files that exist.", default="false"),
        Parameter(
            "boolean",
            "identifiers",
            "Store paths",
            "Put the inputs' paths, which may name the patient, in the report.",
            default="false",
        ),
        Parameter(
            "boolean",
            "keepFailed",
            "Keep a failed result",
            "Write the outputs, and finish without an error, even if the registration is judged to have failed.",
            default="false",
        ),
    ),
)
SETTINGS = Group(
    "Settings",
    f"A setting that is left empty, or at '{AS_PRESET}', is as the preset and the settings file say.",
    setting_parameters(Settings, has_presets=True),
    advanced=True,
)
RETURNED = Group(
    "Verdict",
    "Filled in when the registration ends.",
    (
        Parameter("string", "status", "Status", "ok, doubtful or failed."),
        Parameter("string", "warnings", "Warnings", "Why the result needs a look, or 'none'."),
        Parameter("double", "similarityBefore", "Similarity before", "Local correlation.", default="0.000"),
        Parameter("double", "similarityAfter", "Similarity after", "Local correlation.", default="0.000"),
        Parameter(
            "double", "foldedPercent", "Folded voxels (%)", "Where the Jacobian is not positive.", default="0.000"
        ),
        Parameter("double", "largestMotion", "Largest motion (mm)", "Of any fixed voxel.", default="0.000"),
        # Text, because Slicer's number boxes cannot show that there is no value.
        Parameter("string", "meanLandmarkErrorBefore", "Landmark error before (mm)", "The mean, or nan without any."),
        Parameter("string", "meanLandmarkError", "Landmark error (mm)", "The mean, or nan without any."),
        Parameter("integer", "gaussianCount", "Gaussians", "On the finest level; 0 for a linear result.", default="0"),
        Parameter("double", "seconds", "Time (s)", "Without start-up and saving.", default="0.000"),
    ),
    channel="output",
)
GAUSSIAN = Interface(
    "GaussianDIRCLI",
    "GaussianDIR Batch",
    DESCRIPTION,
    "[OPTION ...] --outputTransform FILE fixedVolume movingVolume",
    (INPUTS, GUIDANCE, PRESET, OUTPUTS, SWITCHES, SETTINGS),
    RETURNED,
    Settings,
)
