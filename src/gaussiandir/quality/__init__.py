"""The quality report, after AAPM TG-132."""
