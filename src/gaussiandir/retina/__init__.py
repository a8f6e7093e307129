"""Fundus photographs: registering a pair, and comparing the methods."""
