"""The Gaussian control point engine, on plain arrays."""
