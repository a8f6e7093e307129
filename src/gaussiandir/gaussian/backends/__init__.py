"""The implementations of one optimisation step, and of the field."""
