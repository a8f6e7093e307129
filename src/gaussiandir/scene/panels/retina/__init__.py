"""The Retina Registration module, for fundus photographs."""
