"""The batch modules: Slicer's CLI modules, which also run from a shell."""
