#!/usr/bin/env python-real
"""The process in which GaussianDIR's panels run reports, DICOM jobs, sequences and cohorts."""

if __name__ == "__main__":
    from GaussianDIRCLI import find_package

    find_package()

    from gaussiandir.cli.batch_jobs import run

    run()
