"""Progress, for a person who is watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from petseg.progress import Progress, silent


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on stderr if that is a terminal; logs and pipes get nothing."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(markup.escape(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
