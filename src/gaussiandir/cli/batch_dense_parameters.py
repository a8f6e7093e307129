"""The parameters of the dense network's two batch modules."""

from dataclasses import replace

from gaussiandir.cli import batch_parameters as gaussian
from gaussiandir.cli.batch_interface import Group, Interface, Parameter, setting_parameters, shared, text_parameter
from gaussiandir.dense.settings import DenseSettings, TrainingSettings
from gaussiandir.settings import Defined


def _score(name: str, label: str, help: str) -> Parameter:
    return Parameter("double", name, label, help, default="0.000")


def _settings(group: type[Defined]) -> Group:
    parameters = setting_parameters(group, has_presets=False)
    return Group("Settings", "A setting that is left empty has its default.", parameters, advanced=True)


_VOXEL_SIZE = text_parameter(
    "voxelSize", "Voxel size", "In micrometres, for TIFF or OME-Zarr that states none.", "X,Y,Z"
)
_COMPUTER = (
    text_parameter("memory", "Memory", "The most to use in all. Default: 4GiB.", "SIZE"),
    text_parameter(
        "temporaryFolder", "Temporary folder", "For files that go at the end, unless the process is killed."
    ),
)

_INPUTS = Group(
    "Inputs",
    "Give each volume as a node or as a path. With neither volume, the result in the result folder is opened.",
    (
        *shared(gaussian.INPUTS, "fixedVolume", "movingVolume"),
        text_parameter(
            "fixedPath", "Fixed path", "A file, a folder of slices or OME-Zarr, which Slicer need not load."
        ),
        text_parameter("movingPath", "Moving path", "The same, for the moving volume."),
        _VOXEL_SIZE,
        text_parameter("model", "Model", "A trained file, or voxelmorph. Default: the shipped network."),
    ),
    channel="input",
)
_OUTPUTS = Group(
    "Outputs",
    "Choose at least one. Of a large result, all but the folder are on a reduced level.",
    (
        text_parameter("resultFolder", "Result folder", "For the whole result. A stopped job resumes there."),
        *shared(
            gaussian.OUTPUTS, "outputTransform", "outputVolume", "outputJacobian", "outputMagnitude", "outputReport"
        ),
        Parameter("image", "outputFixed", "Fixed volume to view", "The fixed image, on the outputs' level."),
        Parameter("image", "outputMoving", "Moving volume to view", "The moving image, reduced if it is large."),
    ),
    channel="output",
)
_VERDICT = replace(
    gaussian.RETURNED,
    parameters=(
        *shared(gaussian.RETURNED, "status", "warnings", "similarityBefore", "similarityAfter"),
        *shared(gaussian.RETURNED, "foldedPercent", "largestMotion", "seconds"),
        Parameter("string", "level", "Level", "Of the outputs: full or reduced."),
        *(
            _score(f"{name}{stage}", f"{label} {stage.lower()}", "Over every fixed voxel.")
            for name, label in (("correlation", "Correlation"), ("mutualInformation", "Mutual information"))
            for stage in ("Before", "Prealigned", "After")
        ),
    ),
)
DENSE = Interface(
    "DenseDeformCLI",
    "Dense Deformation Batch",
    f"Registration of volumes of any size with the Dense Deformation Network. {gaussian.NOTICE}",
    "[OPTION ...] --fixedPath PATH --movingPath PATH --resultFolder PATH",
    (
        _INPUTS,
        _OUTPUTS,
        gaussian.SWITCHES,
        Group(
            "Computer",
            "Where the work is done.",
            (
                *_COMPUTER,
                text_parameter("scheduler", "Scheduler", "Your Dask cluster, which can reach the paths.", "ADDRESS"),
                text_parameter("tlsCaFile", "TLS authority", "The certificate of that cluster's authority, as PEM."),
                text_parameter("tlsCert", "TLS certificate", "Your certificate for that cluster."),
                text_parameter("tlsKey", "TLS key", "Its key, unless that is in the same file."),
            ),
        ),
        _settings(DenseSettings),
    ),
    _VERDICT,
    DenseSettings,
)

TRAINING = Interface(
    "DenseTrainCLI",
    "Dense Deformation Training",
    f"Trains or fine-tunes a Dense Deformation Network. The same parameters resume a stopped training. "
    f"{gaussian.NOTICE}",
    "[OPTION ...] --volumeList FILE --outputModel FILE",
    (
        Group(
            "Inputs",
            "Volumes of one kind of tissue. Give a volume, a list or both.",
            (
                Parameter("image", "volume", "Volume", "A volume to train on."),
                Parameter("file", "volumeList", "Volume list", "UTF-8 text with one path a line."),
                _VOXEL_SIZE,
                text_parameter("fineTune", "Fine-tune", "A model to start from, or dense for the shipped one."),
            ),
            channel="input",
        ),
        Group(
            "Outputs",
            "The loss plot and the checkpoint go beside the model.",
            (
                Parameter("file", "outputModel", "Model", "The file to write.", {"fileExtensions": ".safetensors"}),
                Parameter("file", "outputReport", "Report file", "Settings and losses.", {"fileExtensions": ".json"}),
            ),
            channel="output",
        ),
        replace(gaussian.SWITCHES, parameters=shared(gaussian.SWITCHES, "overwrite")),
        Group("Computer", "Where the work is done.", _COMPUTER),
        _settings(TrainingSettings),
    ),
    Group(
        "Verdict",
        "Filled in when the training ends.",
        (
            _score("validationLoss", "Validation loss", "After the last step."),
            _score("errorLeft", "Error left", "The share of known warps that the network does not undo."),
        ),
        channel="output",
    ),
    TrainingSettings,
)
