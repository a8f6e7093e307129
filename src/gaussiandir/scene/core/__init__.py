"""What every panel's logic is made of: nodes in and out, the worker's run, and a result in the scene. No widgets."""
