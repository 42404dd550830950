"""The output folder: who may write to it, and what earlier runs left in it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from petseg.cohort.digests import stamp
from petseg.cohort.overview import FAILURES, OWN_FILES
from petseg.cohort.publishing import DRAFTS
from petseg.cohort.result import RESULT, Result, read_result
from petseg.errors import InputError
from petseg.io.cases import Case
from petseg.io.outputs import check_folder_output


def check_output(output: Path, cases: list[Case]) -> None:
    check_folder_output(output)
    is_ours = (output / FAILURES).exists() or any(output.glob(f"*/{RESULT}"))
    if not is_ours and (taken := [name for name in OWN_FILES if (output / name).exists()]):
        raise InputError(f"{output / taken[0]} would be overwritten. Choose another output folder.")
    targets = {(output / case.name).resolve() for case in cases}
    for case in cases:
        source = case.source.folder.resolve()
        if not targets.isdisjoint([source, *source.parents]):
            raise InputError(
                f"The results in {output} would go among the scans in {case.source.folder}. "
                "Choose another output folder."
            )
        if case.name.casefold() in OWN_FILES:
            raise InputError(f"{case.source.folder} has the name of a file that petseg writes. Rename it.")


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Keep other runs out. The system frees the lock however this process ends."""
    is_new = not output.exists()
    output.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another petseg is writing to {output}. Wait until it ends, or choose another output folder."
        ) from None
    try:
        shutil.rmtree(output / DRAFTS, ignore_errors=True)
        (output / DRAFTS).mkdir(exist_ok=True)
        yield
    finally:
        shutil.rmtree(output / DRAFTS, ignore_errors=True)
        if is_new and [path.name for path in output.iterdir()] == [".lock"]:
            shutil.rmtree(output, ignore_errors=True)
        lock.release()


def other_results(output: Path, cases: list[Case]) -> dict[str, Result]:
    """The results in the folder that belong to none of the cases.

    A case that has only changed its name, as when a second study joins it, gets its old folder back first,
    corrections and all.
    """
    names, others = {case.name for case in cases}, {}
    for record in output.glob(f"[!.]*/{RESULT}"):
        with suppress(InputError):
            if record.parent.name not in names and (result := read_result(record.parent)):
                others[record.parent.name] = result
    by_stamp = {result.origin.stamp: name for name, result in others.items()}
    for case in cases:
        with suppress(InputError, OSError):
            is_new = by_stamp and not (output / case.name).exists()
            if is_new and (old_name := by_stamp.pop(stamp(case.files), None)):
                (output / old_name).rename(output / case.name)
                del others[old_name]
    return others
