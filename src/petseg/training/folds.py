"""Folds that keep each patient's studies together."""

from collections.abc import Mapping
from hashlib import sha256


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
