"""The Triton backend. Importing anything here loads torch and Triton.

Kernels loop with `while`: in Triton 3.6's interpreter, `range` over an argument relies on what NumPy has deprecated.
"""
