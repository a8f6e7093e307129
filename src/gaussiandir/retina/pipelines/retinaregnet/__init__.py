"""RetinaRegNet: matching deep features."""
