"""The ways to compare two images."""
