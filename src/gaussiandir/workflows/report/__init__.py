"""The quality report of any result."""
