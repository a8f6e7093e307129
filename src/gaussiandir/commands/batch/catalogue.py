"""Every public batch module. scripts/write_interfaces.py writes their scripts and XML."""

from gaussiandir.commands.batch.dense import DENSE_BATCH, TRAINING_BATCH
from gaussiandir.commands.batch.gaussian import GAUSSIAN_BATCH
from gaussiandir.commands.batch.module import BatchModule
from gaussiandir.commands.batch.retina import RETINA_BATCH
from gaussiandir.commands.catalogue import COMMANDS

_PLAIN = (BatchModule.of(command) for command in COMMANDS.values() if command.batch_module)
BATCH_MODULES = {module.name: module for module in (GAUSSIAN_BATCH, DENSE_BATCH, TRAINING_BATCH, RETINA_BATCH, *_PLAIN)}
