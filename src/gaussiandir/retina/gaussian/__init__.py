"""Our own pipeline: keypoints, a model of the curved retina, then Gaussian control points."""
