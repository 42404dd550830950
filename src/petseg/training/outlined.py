"""Cases with their outlines, checked all at once before any time goes into them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from joblib import cpu_count

from petseg.errors import InputError
from petseg.io.cases import Case
from petseg.io.images import image_stem, image_suffix
from petseg.io.masks import read_mask
from petseg.study import Study
from petseg.volume import Volume

Result = TypeVar("Result")
_MOST_CASES_IN_MEMORY = 4


@dataclass(frozen=True)
class Outlined:
    study: Study
    truth: Volume
    ct_truth: Volume
    """From `truth_ct`, on the CT's grid or the PET's. Without that file, `truth` serves for both images."""

    @classmethod
    def read(cls, case: Case) -> Self:
        study = case.load()
        truth = truth_of(case, study.pet)
        ct_path = case.truth and _ct_truth_beside(case.truth)
        return cls(study, truth, _read_ct_truth(ct_path, study) if ct_path else truth)


def truth_of(case: Case, like: Volume) -> Volume:
    if case.truth is None:
        raise InputError(
            "It has no label, or more than one. Put one truth.nii.gz or SEG.nii.gz beside its PET, "
            "an empty one if there is no tumour."
        )
    return read_mask(case.truth, like=like)


def fingerprint(case: Case) -> str:
    """Changes with a label's content or an image's size, but not when the files are moved or copied."""
    labels = [case.truth, _ct_truth_beside(case.truth)] if case.truth else []
    sizes = sorted(file.stat().st_size for file in case.files)
    return sha256(
        b"".join([str(sizes).encode(), *(path.read_bytes() for path in labels if path)])
    ).hexdigest()


def faults_in(cases: Sequence[Case], *, with_ct: bool) -> list[str]:
    """A line for each case that cannot be used."""
    faults, first_with, any_lesion = [], dict[bytes, str](), False
    for case, found in zip(cases, for_each(lambda case: _inspect(case, with_ct), cases), strict=True):
        if isinstance(found, str):
            faults.append(f"{case.name}: {found}")
            continue
        digest, has_lesion = found
        any_lesion |= has_lesion
        if (twin := first_with.setdefault(digest, case.name)) != case.name:
            faults.append(f"{case.name}: It has the same PET as {twin}. Remove one of them.")
    return faults if faults or any_lesion else ["No label marks a lesion. Add cases with tumours."]


def refuse(faults: Sequence[str], folder: Path) -> None:
    if faults:
        raise InputError("\n  ".join([f"The cases in {folder} cannot be used as they are:", *faults]))


def for_each(work: Callable[[Case], Result], cases: Sequence[Case]) -> list[Result]:
    with ThreadPoolExecutor(min(cpu_count(), _MOST_CASES_IN_MEMORY)) as pool:
        return list(pool.map(work, cases))


def _inspect(case: Case, with_ct: bool) -> str | tuple[bytes, bool]:
    """The fault, or else a digest of the PET and whether there is a lesion."""
    try:
        outlined = Outlined.read(case)
    except (InputError, OSError) as error:
        return str(error)
    if with_ct and outlined.study.ct is None:
        return "It has no CT, and the network needs one. Put ct.nii.gz beside its PET."
    digest = sha256(np.ascontiguousarray(outlined.study.pet.array).data).digest()
    return digest, bool(outlined.truth.array.any())


def _ct_truth_beside(truth: Path) -> Path | None:
    stem = f"{image_stem(truth)}_ct".casefold()
    candidates = filter(image_suffix, sorted(truth.parent.glob("*_[cC][tT].*")))
    return next((path for path in candidates if image_stem(path).casefold() == stem), None)


def _read_ct_truth(path: Path, study: Study) -> Volume:
    mask = read_mask(path)
    on_pet = mask.turned_to(study.pet.grid).grid.coincides_with(study.pet.grid)
    return mask.aligned_to(study.pet if on_pet else study.ct or study.pet)
