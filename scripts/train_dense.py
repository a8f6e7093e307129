"""The recipe of the shipped networks. src/gaussiandir/dense/network/weights/README.md is their model card.

usage: python scripts/train_dense.py LIGHTSHEET.nii.gz dense|voxelmorph OUT.safetensors
"""

import sys

from gaussiandir.commands.shell import main

if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    volume, architecture, out = sys.argv[1:]
    recipe = "--minutes 40 --threads 1 --generated 0.5 --patch 48 --batch-size 2 --smoothness 0.2 --seed 0"
    sys.exit(main(["dense", "train", volume, "--architecture", architecture, "--out", out, *recipe.split()]))
