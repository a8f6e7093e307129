"""Comparing the retinal methods."""
