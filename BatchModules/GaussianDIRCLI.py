#!/usr/bin/env python-real
"""GaussianDIR as a 3D Slicer CLI module. It also runs from a shell: see --help."""

import sys
from pathlib import Path

# A checkout, an installed extension, and a build tree with a folder for each configuration.
PACKAGE_FOLDERS = "../src", "../qt-scripted-modules", "../../qt-scripted-modules"


def find_package() -> None:
    """Prefer the package that came with this script, since its XML describes that version."""
    here = Path(__file__).resolve().parent
    for folder in PACKAGE_FOLDERS:
        if (here / folder / "gaussiandir" / "__init__.py").is_file():
            sys.path.insert(0, str((here / folder).resolve()))
            return


if __name__ == "__main__":
    find_package()

    from gaussiandir.commands.batch.gaussian import GAUSSIAN_BATCH

    GAUSSIAN_BATCH.run()
