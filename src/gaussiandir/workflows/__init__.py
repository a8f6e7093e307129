"""Whole jobs, as every front end runs them."""
