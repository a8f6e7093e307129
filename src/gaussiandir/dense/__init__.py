"""The Dense Deformation Network: its layers, its training, and its use on tiles. Works on arrays."""
