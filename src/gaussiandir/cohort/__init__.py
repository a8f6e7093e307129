"""Registering and scoring a table of pairs."""
