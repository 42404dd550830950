"""How a program ends on input that the user can mend."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from petseg.errors import InputError

BAD_INPUT = 2


@contextmanager
def clear_errors() -> Iterator[None]:
    """One message on stderr and exit code 2, in place of a traceback."""
    try:
        yield
    except InputError as error:
        print(f"petseg: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fix = "Check the path, its permissions and the free space."
        print(f"petseg: {place}{error.strerror or error}. {fix}", file=sys.stderr)
        sys.exit(BAD_INPUT)
