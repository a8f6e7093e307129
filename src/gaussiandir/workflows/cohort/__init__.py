"""Many pairs, from a manifest to a folder of results."""
