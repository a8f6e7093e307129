"""The Dense Deformation Network, for cleared-tissue brains of any size."""

from gaussiandir.cli import dense_register, dense_train, dense_validate

COMMANDS = {"register": dense_register, "train": dense_train, "validate": dense_validate}
