"""Results whose field and warped image stay on disk."""
