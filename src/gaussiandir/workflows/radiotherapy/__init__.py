"""Carrying contours and dose between two registered scans."""
