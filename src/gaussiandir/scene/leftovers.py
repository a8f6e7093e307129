"""The unfinished outputs of a killed worker, which are hidden and may hold a patient's scan."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from gaussiandir.batch_names import RUN_TAG_VARIABLE


class Leftovers:
    """Make it before the worker starts, which inherits the tag. `out` is the user's file or folder, if any."""

    def __init__(self, out: str | Path | None) -> None:
        self._out = out
        self._tag = os.environ[RUN_TAG_VARIABLE] = os.urandom(4).hex()

    def remove(self) -> None:
        """Those of other processes stay, as they may still be running."""
        if os.environ.get(RUN_TAG_VARIABLE) == self._tag:
            del os.environ[RUN_TAG_VARIABLE]
        if not self._out:
            return
        out = Path(os.path.realpath(self._out))
        for folder in (out, out.parent):
            with suppress(OSError):
                for each in list(folder.glob(f".partial-{self._tag}*")):
                    if each.is_dir():
                        shutil.rmtree(each)
                    else:
                        each.unlink()
