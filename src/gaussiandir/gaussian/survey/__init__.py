"""What each scan shows, found before the two are compared."""
