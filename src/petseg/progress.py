"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the units done and the units in all. The total may grow as the work is understood."""


def silent(done: int, total: int) -> None:
    """Tell no one."""
