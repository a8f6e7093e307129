"""Dose: its files, its sum and its histograms."""
