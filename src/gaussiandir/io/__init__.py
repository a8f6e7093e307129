"""Reading and writing images, points and transforms."""
