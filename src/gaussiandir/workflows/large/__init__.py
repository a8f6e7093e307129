"""Jobs and results that are too large for memory."""
