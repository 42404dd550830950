"""Work spread over processes. Threads would queue for the interpreter's lock, which labelling holds."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Sequence
from threading import Thread
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_JOBS_WORTH_A_PROCESS = 4


def map_on_all_cores(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterable[Result]:
    """The results in order. Unlike the standard library's pools, joblib's needs no `__main__` guard."""
    workers = len(jobs) // _JOBS_WORTH_A_PROCESS
    if workers < 2:
        return map(work, jobs)
    from joblib import Parallel, cpu_count, delayed

    pool = Parallel(
        min(workers, cpu_count()), return_as="generator", initializer=_end_with, initargs=(os.getpid(),)
    )
    return pool(map(delayed(work), jobs))


def _end_with(parent: int) -> None:
    """The workers of a killed run would otherwise idle for minutes, and keep its pipes open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent stops them, without a traceback each
    Thread(target=watch, daemon=True).start()
