#!/usr/bin/env python-real
"""A tiny CLI module that exercises every kind of output, and every way to end."""

import argparse
import json
import os
import signal
import sys
import time
from pathlib import Path

SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def work(arguments):
    import SimpleITK as sitk

    offset = [float(each) for each in arguments.offset.split(",")]
    image = sitk.ReadImage(arguments.image)
    sitk.WriteImage(image * 2, arguments.doubled)
    sitk.WriteTransform(sitk.AffineTransform([1, 0, 0, 0, 1, 0, 0, 0, 1], offset), arguments.transform)
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": [{"position": offset}]}
    Path(arguments.points).write_text(json.dumps({"@schema": SCHEMA, "markups": [markup]}))
    Path(arguments.table).write_text("name\terror\nfirst\t1.5\n")
    Path(arguments.returnparameterfile).write_text(f"total = {sitk.GetArrayViewFromImage(image).sum()}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("image", "offset", "mode", "doubled", "transform", "points", "table", "returnparameterfile"):
        parser.add_argument(f"--{name}")
    arguments = parser.parse_args()
    print("<filter-comment>Shifting</filter-comment>\n<filter-progress>0.5</filter-progress>", flush=True)
    print("Half way", flush=True)
    if arguments.mode == "hang":
        time.sleep(60)
    elif arguments.mode == "fail":
        sys.exit("Nothing to shift")
    elif arguments.mode == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    else:
        work(arguments)
