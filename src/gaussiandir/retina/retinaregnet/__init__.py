"""RetinaRegNet: points matched by the features of a pretrained network, a homography, then a cubic."""
