"""A small GeoFormer (Liu and Li, ICCV 2023): matching without keypoints, by attention that geometry restricts."""
