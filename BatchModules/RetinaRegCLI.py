#!/usr/bin/env python-real
"""Retina Registration Batch, a 3D Slicer CLI module. Written by scripts/write_interfaces.py."""

if __name__ == "__main__":
    from GaussianDIRCLI import find_package

    find_package()

    from gaussiandir.commands.batch.catalogue import BATCH_MODULES

    BATCH_MODULES["RetinaRegCLI"].run()
