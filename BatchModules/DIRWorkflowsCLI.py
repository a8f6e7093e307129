#!/usr/bin/env python-real
"""GaussianDIR Worker, a 3D Slicer CLI module. Written by scripts/write_interfaces.py."""

if __name__ == "__main__":
    from GaussianDIRCLI import find_package

    find_package()

    from gaussiandir.commands.worker import WORKER

    WORKER.run()
