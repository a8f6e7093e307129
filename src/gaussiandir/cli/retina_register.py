"""Register two fundus photographs of one eye. The transform is in pixels."""

import argparse
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.errors import NoReliableMatch
from gaussiandir.results import summary
from gaussiandir.retina.settings import RetinaSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fixed", type=Path, metavar="FIXED", help="JPEG, PNG or TIFF; colour or grey; 8 or 16 bits")
    parser.add_argument("moving", type=Path, metavar="MOVING", help="the photograph that is warped onto FIXED")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the result")
    parser.add_argument("--model", metavar="M", help="the method's network: a file, a folder or a hub's name for it")
    parser.add_argument("--matcher", metavar="M", help="SuperPoint with LightGlue for eyeliner: a folder or a hub name")
    flags.add_identifiers(parser)
    flags.add_overwrite(parser)
    flags.add_settings(parser, of=RetinaSettings)


def execute(options: argparse.Namespace) -> int:
    changes = flags.given_settings(options, RetinaSettings)
    RetinaSettings().updated(changes)  # a mistake here need not wait for the imports below

    from gaussiandir import register_retina
    from gaussiandir.compiled.kernels import limited_threads
    from gaussiandir.io.atomic import check_writable_folder
    from gaussiandir.io.result_members import RESULT_FILES, RETINA_MEMBERS

    photographs = [options.fixed, options.moving]
    owned = (*RESULT_FILES, *RETINA_MEMBERS)
    check_writable_folder(options.out, overwrite=options.overwrite, owned=owned, inputs=photographs)
    try:
        with console.progress_bar(options.quiet) as progress:
            chosen = {"model": options.model, "matcher": options.matcher, **changes}
            result = register_retina(options.fixed, options.moving, progress=progress, **chosen)
    except NoReliableMatch as error:
        console.say(f"error: {error}")
        return console.DID_NOT_WORK
    with limited_threads(result.report["threads"]):
        result.save(options.out, overwrite=options.overwrite, identifiers=options.identifiers)
    console.show_rows([*summary.report_rows(result.report), ("Saved in", str(options.out))])
    return console.show_warnings(result.status, result.warnings)
