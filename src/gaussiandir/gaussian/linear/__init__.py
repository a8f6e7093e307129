"""The rigid or affine stage."""
