"""The GaussianDIR module."""
