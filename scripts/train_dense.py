"""The recipe of the shipped networks. src/gaussiandir/dense/network/weights/README.md is their model card.

usage: python scripts/train_dense.py LIGHTSHEET.nii.gz dense|voxelmorph|paper OUT.safetensors
"""

import sys

from gaussiandir.commands.shell import main

# Each takes the same time on one core. The paper's network sees less far, so its patches are smaller.
RECIPES = {
    "dense": "--steps 3700 --patch 64 --batch-size 2",
    "voxelmorph": "--steps 3400 --patch 64 --batch-size 2",
    "paper": "--steps 4100 --patch 32 --batch-size 4",
}

if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[2] not in RECIPES:
        sys.exit(__doc__)
    volume, architecture, out = sys.argv[1:]
    recipe = f"{RECIPES[architecture]} --threads 1 --generated 0.5 --smoothness 0.2 --seed 0"
    sys.exit(main(["dense", "train", volume, "--architecture", architecture, "--out", out, *recipe.split()]))
