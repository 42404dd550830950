"""Folds that keep each patient's studies together."""

import re
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from os.path import commonpath
from pathlib import Path

from petseg.errors import InputError
from petseg.io.cases import Case
from petseg.io.layouts import NamedImages


def without(cases: Sequence[Case], excluded: Collection[str]) -> list[Case]:
    """A misspelt name would let a case that was meant to stay unseen into the training."""
    if unknown := sorted(set(excluded) - {case.name for case in cases}):
        raise InputError(
            f"The recipe excludes {', '.join(unknown)}, but no case has that name. "
            f"Correct its `exclude`; cases are named like {cases[0].name!r}."
        )
    return [case for case in cases if case.name not in excluded]


def patients_of(cases: Sequence[Case], pattern: re.Pattern[str] | None) -> dict[str, str]:
    """Studies in folders side by side count as one patient's, unless all the cases lie there."""
    top = Path(commonpath([case.source.folder for case in cases] or [Path()]))

    def patient(case: Case) -> str:
        if pattern and (found := pattern.search(case.name)):
            return found[0]
        parent = case.source.folder.parent
        return str(parent) if isinstance(case.source, NamedImages) and top in parent.parents else case.patient

    return {case.name: patient(case) for case in cases}


def held_out_cases(patients: Mapping[str, str], folds: int = 5, seed: int = 0) -> list[list[str]]:
    """The case names of each fold, given each case's patient. The order of the cases does not matter."""
    studies: dict[str, list[str]] = {}
    for case in sorted(patients):
        studies.setdefault(patients[case], []).append(case)
    shuffled = sorted(studies.values(), key=lambda cases: sha256(f"{seed} {cases[0]}".encode()).digest())
    held_out: list[list[str]] = [[] for _ in range(folds)]
    for cases in sorted(shuffled, key=len, reverse=True):
        min(held_out, key=len).extend(cases)
    return [sorted(cases) for cases in held_out]
