"""Say which backend will run, and why."""

import argparse
import platform
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from gaussiandir.cli import console, flags
from gaussiandir.io.settings_file import configured
from gaussiandir.settings import Settings
from gaussiandir.version import __version__

_Rows = Iterator[tuple[str, str]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", metavar="NAME", help="as for `register`")
    parser.add_argument("--settings", type=Path, metavar="FILE", help="as for `register`")
    flags.add_settings(parser, ("backend", "device", "shape", "motion", "similarity", "neighbours", "threads"))


def _gpu() -> str:
    import torch

    if not torch.cuda.is_available():
        return "none found" + ("; this build of torch has no CUDA" if torch.version.cuda is None else "")
    try:
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
    except RuntimeError as error:
        return f"found, but it does not answer ({str(error).strip().splitlines()[0]})"
    return f"{card.name}, {card.total_memory / 2**30:.0f} GiB, sm_{card.major}{card.minor}"


def _installation(settings: Settings) -> _Rows:
    from gaussiandir.compiled.kernels import limited_threads
    from gaussiandir.gaussian.backends.choice import absence_of
    from gaussiandir.gaussian.backends.triton_setup import OLDEST_TRITON, outdated_triton

    yield "GaussianDIR", f"{__version__}, on Python {platform.python_version()}"
    gpu = "not looked for without torch"
    for name in ("Numba", "torch", "Triton"):
        try:
            version = str(import_module(name.lower()).__version__)
        except (ImportError, OSError) as error:
            yield name, absence_of(name.lower(), error)
        else:
            is_outdated = name == "Triton" and outdated_triton()
            yield name, f"{version}, which is not used: {OLDEST_TRITON} or later is needed" if is_outdated else version
            gpu = _gpu() if name == "torch" else gpu
    with limited_threads(settings.threads) as threads:
        yield "CPU threads", str(threads)
    yield "GPU", gpu


def _choice(settings: Settings, quiet: bool) -> _Rows:
    from gaussiandir.gaussian.backends.choice import cause_of, plan_backends

    candidates, reason = plan_backends(settings)
    chosen, failed = candidates[-1], []
    for candidate in candidates[:-1]:
        if not quiet:
            console.say(f"Checking {candidate}; the first time, this compiles kernels.")
        try:
            candidate.open()
        except Exception as error:  # as broad as in a registration, which must come to the same choice
            failed.append(str(candidate))
            yield "Self-check", f"{candidate} failed ({cause_of(error)})"
        else:
            chosen = candidate
            yield "Self-check", f"{candidate} passed"
            break
    yield "Backend", str(chosen)
    yield "Why", reason + (f" But {' and '.join(failed)} failed the self-check." if failed else "")
    if spares := candidates[candidates.index(chosen) + 1 :]:
        yield "If that fails", ", then ".join(map(str, spares))


def execute(options: argparse.Namespace) -> int:
    _, settings = configured(options.preset, options.settings, flags.given_settings(options))
    console.show_rows(_installation(settings))
    console.show_rows(_choice(settings, options.quiet))
    return 0
