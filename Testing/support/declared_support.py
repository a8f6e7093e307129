"""A command that is declared and no more, for the tests of what follows from that."""

from gaussiandir.commands import kinds
from gaussiandir.commands.declaration import Command, Option
from gaussiandir.errors import InputError
from gaussiandir.io.points.point_files import read_points


def _count(points, progress, least_height=0.0):
    if not (count := (read_points(points).coordinates[:, 2] >= least_height).sum()):
        raise InputError("No point of `mine` is that high. Lower `least_height`.")
    return count


COUNT = Command(
    "count",
    "Count points.",
    _count,
    lambda count, given: iter([("Points", str(count))]),
    inputs=(
        Option("points", kinds.POINTS, "Points", "What to count.", positional=True),
        Option("least_height", kinds.NUMBER, "Least height", "Lower points are left out."),
    ),
    extra="",
    batch_module="CountCLI",
)
