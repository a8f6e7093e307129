"""Fundus photographs: register a pair, or compare the methods on many."""

from gaussiandir.cli import retina_register

COMMANDS = {"register": retina_register}
