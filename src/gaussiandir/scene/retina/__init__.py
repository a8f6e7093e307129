"""The Slicer module for fundus photographs."""
