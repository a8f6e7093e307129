"""The Dense Deformation Network: registering volumes of any size, training and validating."""
