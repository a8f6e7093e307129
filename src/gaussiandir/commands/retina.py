"""The commands for fundus photographs: `retina register` and `retina benchmark`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gaussiandir
from gaussiandir.commands import kinds, shared
from gaussiandir.commands.declaration import Command, Option, Summary, Verdict, library
from gaussiandir.commands.registration import REGISTER, saved_result
from gaussiandir.io.result_members import RESULT_FILES, RETINA_MEMBERS
from gaussiandir.retina.settings import RetinaSettings

_MODEL = Option(
    "model",
    kinds.TEXT,
    "Model",
    "In place of the method's network: a weights file; for retinaregnet, a folder or a name on the Hugging Face hub.",
    "PATH|NAME",
)
_MATCHER = _MODEL.but(
    keyword="matcher",
    label="Matcher",
    help="SuperPoint with LightGlue, for eyeliner: a folder, or a name on the Hugging Face hub.",
)


def _register(
    fixed: Path, moving: Path, out: Path, overwrite: bool = False, identifiers: bool = False, **options: Any
) -> Any:
    register_retina = gaussiandir.register_retina

    from gaussiandir.compiled.kernels import limited_threads
    from gaussiandir.io.atomic import check_writable_folder

    check_writable_folder(out, overwrite=overwrite, owned=(*RESULT_FILES, *RETINA_MEMBERS), inputs=[fixed, moving])
    result = register_retina(fixed, moving, **options)
    with limited_threads(result.report["threads"]):
        result.save(out, overwrite=overwrite, identifiers=identifiers)
    return result


RETINA_REGISTER = Command(
    "retina register",
    "Register two fundus photographs of one eye. The transform is in pixels.",
    _register,
    saved_result,
    inputs=(
        REGISTER["fixed"].but(
            kind=kinds.PHOTOGRAPH,
            label="Fixed photograph",
            help="The photograph that stays where it is. As a file: JPEG, PNG or TIFF; colour or grey; 8 or 16 bits.",
        ),
        REGISTER["moving"].but(
            kind=kinds.PHOTOGRAPH, label="Moving photograph", help="The one that is warped onto it."
        ),
        _MODEL,
        _MATCHER,
    ),
    outputs=(
        shared.OUT.but(help="Gets the transform in pixels, the warped photograph, a mosaic and the matches."),
        shared.IDENTIFIERS,
        shared.OVERWRITE,
    ),
    settings=RetinaSettings,
    extra="retina",
)


def _compared(record: dict[str, Any], given: Mapping[str, Any]) -> Summary:
    from gaussiandir.retina.benchmark.files import PAGE

    line = (
        "mean {mean_error:.2f} px, median {median_error:.2f} px; per pair, success {success_per_pair:.0%} "
        "and AUC {auc_per_pair:.3f}; {failed} of {pairs} failed"
    )
    yield from ((row["method"], line.format(**row)) for row in record["summary"][: len(record["methods"])])
    yield "Page", str(given["out"] / PAGE)
    failed = ("{name}, {method}: {reason}".format(**row) for row in record["results"] if row["status"] == "failed")
    yield Verdict("ok", [*record["notes"], *failed])


RETINA_BENCHMARK = Command(
    "retina benchmark",
    "Compare the methods on pairs with landmarks, or on FIRE, and write a page and tables.",
    library("benchmark_retina"),
    _compared,
    inputs=(
        Option("source", kinds.FILE, "", "A pairs.csv, or the unpacked FIRE download.", "SOURCE", positional=True),
        Option(
            "method",
            kinds.TEXT,
            "",
            f"One method, or several with commas (default {','.join(RETINA_REGISTER['method'].choices)}).",
            "M",
            repeatable=True,
        ),
        _MODEL.but(help="Replaces the network of the one method that has one."),
        _MATCHER,
    ),
    outputs=(shared.OUT.but(help="The folder for the page, tables and results."), shared.IDENTIFIERS, shared.OVERWRITE),
    settings=RetinaSettings,
    only_settings=("last_fit", "device", "threads", "seed"),
    extra="retina",
)
