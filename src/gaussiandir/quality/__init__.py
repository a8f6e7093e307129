"""Measures and pictures of how well two images agree."""
