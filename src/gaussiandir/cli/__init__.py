"""Names from before `gaussiandir.commands`, for the tests that have yet to follow."""

from types import SimpleNamespace
from typing import Any

from gaussiandir.commands import console as process
from gaussiandir.commands.batch.dense import DENSE_BATCH as batch_dense
from gaussiandir.commands.dense import DENSE_VALIDATE
from gaussiandir.commands.shell import add_options

__all__ = ["batch_dense", "dense_validate", "process"]


def _add_arguments(parser: Any) -> None:
    parser.given = {}
    parser.register("action", None, process._Once)
    add_options(parser, DENSE_VALIDATE)


def _validate(options: object) -> int:
    summary = DENSE_VALIDATE.summarise(DENSE_VALIDATE.execute(vars(options), None), vars(options))
    return process.Console({}).show(summary)


dense_validate = SimpleNamespace(add_arguments=_add_arguments, execute=_validate)
