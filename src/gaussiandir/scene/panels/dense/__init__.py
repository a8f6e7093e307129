"""The Dense Deformation module."""
