"""The recipe of the shipped GeoFormer. src/gaussiandir/retina/pipelines/geoformer/README.md is its model card.

usage: python scripts/train_geoformer.py DRIVE_FOLDER OUT.safetensors
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from geoformer_training import training_steps

from gaussiandir.io.atomic import whole_file
from gaussiandir.io.images.photographs import read_photograph
from gaussiandir.phantoms.fundus import phantom
from gaussiandir.photograph import Photograph
from gaussiandir.retina.pipelines.geoformer.network import WORKING_SIZE, GeoFormer, encoded

STEPS, SAVE_EVERY, SEED = 5000, 250, 0
# DRIVE's 37 to 40 are held out, and so are the generated eyes that tests use.
DRIVE_NUMBERS, GENERATED_SEEDS = range(21, 37), range(10_000, 10_008)

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    folder, out = map(Path, sys.argv[1:])
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(SEED)
    pixels = [read_photograph(folder / f"{number}.jpg", "training photograph") for number in DRIVE_NUMBERS]
    pixels += [phantom(seed, WORKING_SIZE).pixels for seed in GENERATED_SEEDS]
    network, losses = GeoFormer(), []
    for step, loss in enumerate(training_steps(network, [Photograph(each) for each in pixels], STEPS, SEED), 1):
        losses.append(loss)
        if step % SAVE_EVERY == 0:
            history = np.reshape(losses, (-1, SAVE_EVERY, 3)).mean(axis=1, dtype=float).round(3).tolist()
            with whole_file(out, overwrite=step > SAVE_EVERY) as temporary:
                temporary.write_bytes(encoded(network, {"steps": step, "seed": SEED, "losses": history}))
            print(f"step {step}: coarse, guided and fine losses {history[-1]}", flush=True)
