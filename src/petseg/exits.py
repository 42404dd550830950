"""How a program ends on what the user can mend."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from petseg.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130

# What torch, OpenVINO, ITK and Python's threads say in a RuntimeError.
_NO_MEMORY = re.compile(
    r"bad_alloc|(can't|cannot|failed to) alloc|out of memory|failed to map segment|can't start new thread"
    r"|DataLoader worker .*(killed by signal: Killed|exited unexpectedly)",
    re.I,
)


@contextmanager
def clear_errors() -> Iterator[None]:
    """One message on stderr and exit code 2, in place of a traceback."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        if (message := advice_on(error)) is None:
            raise
        print(f"petseg: {message}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def advice_on(error: Exception) -> str | None:
    """The cause and the fix, or None if the fault is petseg's own."""
    if isinstance(error, InputError):
        return str(error)
    if is_out_of_memory(error):
        return "There is not enough memory. Close other programs, or use a smaller scan, model or window."
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Check the path, its permissions and the free space."
    return None


def is_out_of_memory(error: Exception) -> bool:
    is_native = isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))
    return bool(is_native) or isinstance(error, MemoryError)
