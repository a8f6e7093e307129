"""The four retinal pipelines and what they share, on arrays alone."""
