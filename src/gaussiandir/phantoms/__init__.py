"""Generated images whose motion is known."""
