"""The logic and the panel of each of the extension's modules."""
