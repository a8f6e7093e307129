#!/usr/bin/env python-real
"""Registration of fundus photographs as a 3D Slicer CLI module. It also runs from a shell: see --help."""

if __name__ == "__main__":
    from GaussianDIRCLI import find_package

    find_package()

    from gaussiandir.cli.batch_retina import run

    run()
