"""One clear message for each way in which reading an image can fail."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from gaussiandir.errors import InputError
from gaussiandir.io.image_checks import UnusableImage

_NO_MEMORY = re.compile(
    r"bad.alloc|(failed to|couldn't|could not|cannot|can't|unable to) (\w?alloc|start new thread)|alloc\(.*\) failed"
    r"|out of memory|(insufficient|not enough) memory|_MEM_ERROR",
    re.IGNORECASE,
)


def is_lack_of_memory(error: Exception) -> bool:
    """Libraries in C report it as they report a damaged file, so only the words can tell."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


@contextmanager
def explaining_failures(source: object, role: str) -> Iterator[None]:
    subject = f"The {role} {os.fspath(source)}" if isinstance(source, str | os.PathLike) else f"The {role}"
    try:
        yield
    except UnusableImage as error:
        raise InputError(f"{subject} {error}") from error.__cause__
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{subject} does not exist. Check the path.") from error
    except (OSError, MemoryError) as error:
        if isinstance(error, MemoryError) or error.errno == errno.ENOMEM:
            raise InputError(f"{subject} does not fit in memory. Crop or downsample it.") from error
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space in the temporary folder" if is_full else "Check the path and its permissions"
        raise InputError(f"{subject} cannot be read: {error.strerror}. {remedy}.") from error
