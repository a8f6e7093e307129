"""Deformable image registration with Gaussian control points."""
