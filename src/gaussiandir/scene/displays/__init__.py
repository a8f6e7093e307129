"""What a result looks like in the slice and 3D views."""
