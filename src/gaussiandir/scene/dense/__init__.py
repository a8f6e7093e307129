"""The logic and the panel of the dense network. Nothing here loads torch: the batch modules do the work."""
