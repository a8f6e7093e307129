"""Registering and training with the dense network, from the files to the result."""
