"""Grids, transforms, inversion and Jacobians, on plain arrays."""
