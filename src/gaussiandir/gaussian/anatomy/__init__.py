"""Organs that are found in the images, and get a field of their own."""
