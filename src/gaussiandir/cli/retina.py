"""Fundus photographs: register a pair, or compare the methods on many."""

from gaussiandir.cli import retina_benchmark, retina_register

COMMANDS = {"register": retina_register, "benchmark": retina_benchmark}
