"""Fundus photographs, from the files to the result."""
