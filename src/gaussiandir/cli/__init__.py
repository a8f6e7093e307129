"""The `gaussiandir` command."""
