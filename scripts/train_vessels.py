"""The recipe of the shipped vessel U-Net. src/gaussiandir/retina/pipelines/eyeliner/README.md is its model card.

usage: python scripts/train_vessels.py FOLDER OUT.safetensors

FOLDER holds NAME.jpg, NAME_vessels.png and NAME_disc.png. Every fifth photograph is held out and scored.
"""

import sys
from pathlib import Path

import cv2
import torch
from vessel_training import dice_scores, labelled, train

from gaussiandir.io.atomic import whole_file
from gaussiandir.retina.pipelines.eyeliner.segmentation import encoded_network

STEPS, SEED = 6000, 0


def read(path):
    masks = [cv2.imread(f"{path.with_suffix('')}_{kind}.png", cv2.IMREAD_GRAYSCALE) for kind in ("vessels", "disc")]
    if any(mask is None for mask in masks):
        sys.exit(f"{path} lacks a mask.\n\n{__doc__}")
    return labelled(cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB), *masks)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not (paths := sorted(Path(sys.argv[1]).glob("*.jpg"))):
        sys.exit(__doc__)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    held_out = paths[4::5]
    with whole_file(sys.argv[2], overwrite=False) as out:
        network = train([read(path) for path in paths if path not in held_out], STEPS, SEED)
        dice = {path.stem: dice_scores(network, read(path)) for path in held_out}
        out.write_bytes(encoded_network(network, {"steps": STEPS, "seed": SEED, "held_out_dice": dice}))
    print(dice)
