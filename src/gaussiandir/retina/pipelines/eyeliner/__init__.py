"""EyeLiner: vessel maps from a U-Net, keypoints on the vessels, and a thin-plate spline."""
