"""Registering two scans with the Gaussian engine."""
