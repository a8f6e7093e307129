"""Set up a private environment in the checkout, then run the demo or the tests. Needs only Python.

usage: python scripts/run.py demo|test|check [ARGUMENT ...]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def call(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def install(requirement: str) -> None:
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing {requirement} into {ENVIRONMENT}", flush=True)
    call(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("GaussianDIR needs Python 3.11 or newer.")
    if task not in ("demo", "test", "check"):
        sys.exit(__doc__)
    install("." if task == "demo" else ".[dev]")
    if task == "demo":
        call(PYTHON, "-m", "gaussiandir", "demo", "--out", ROOT / "results" / "demo", "--overwrite", *arguments)
    elif task == "test":
        call(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments)
    else:
        call(PYTHON, "-m", "ruff", "check")
        call(PYTHON, "-m", "ruff", "format", "--check")
        call(PYTHON, "-m", "mypy")
        call(PYTHON.with_name("lint-imports"))


if __name__ == "__main__":
    main(*sys.argv[1:])
