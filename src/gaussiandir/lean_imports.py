"""Sparing our own processes an import that they do not use."""

import sys
import traceback


class _NoPydicomForNibabel:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pydicom" and any(
            frame.f_globals.get("__name__") == "nibabel.optpkg" for frame, _line in traceback.walk_stack(None)
        ):
            raise ModuleNotFoundError(name)


def keep_nibabel_light() -> None:
    """It loads pydicom, for header extensions, which takes three quarters of its import. Not for a user's process."""
    sys.meta_path.insert(0, _NoPydicomForNibabel())
