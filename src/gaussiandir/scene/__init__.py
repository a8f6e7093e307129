"""The only code that knows MRML, RAS or Qt. It runs inside Slicer, so it never imports Numba or torch."""
