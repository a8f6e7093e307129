"""Point files."""
