from gaussiandir.commands.shell import main, run

__all__ = ["main", "run"]
