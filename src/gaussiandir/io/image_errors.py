"""One clear message for each way in which reading an image can fail."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from gaussiandir.errors import InputError
from gaussiandir.io.image_checks import UnusableImage


@contextmanager
def explaining_failures(source: object, role: str) -> Iterator[None]:
    subject = f"The {role} {os.fspath(source)}" if isinstance(source, str | os.PathLike) else f"The {role}"
    try:
        yield
    except UnusableImage as error:
        raise InputError(f"{subject} {error}") from error.__cause__
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{subject} does not exist. Check the path.") from error
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space in the temporary folder" if is_full else "Check the path and its permissions"
        raise InputError(f"{subject} cannot be read: {error.strerror}. {remedy}.") from error
    except MemoryError as error:
        raise InputError(f"{subject} does not fit in memory. Crop or downsample it.") from error
