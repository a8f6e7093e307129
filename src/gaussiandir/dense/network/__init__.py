"""The networks and their training, on tensors alone."""
