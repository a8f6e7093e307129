"""Structure sets: their files, their geometry, and carrying one structure."""
