"""Volumes of any size, registered tile by tile with the Gaussian engine or the Dense Deformation Network."""
