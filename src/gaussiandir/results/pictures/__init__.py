"""What the features' pictures and pages share."""
