"""Registering every phase of a 4D scan to one of them."""
