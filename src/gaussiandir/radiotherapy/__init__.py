"""Carrying contours and dose from one scan to the other."""
