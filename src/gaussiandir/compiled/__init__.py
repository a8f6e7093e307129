"""What Numba kernels are built from."""
