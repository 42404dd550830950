"""The masks in a folder: files named after their case, or folders named after their case."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from petseg.errors import InputError
from petseg.evaluation.names import MASK_NAME, PREDICTION_NAMES, TRUTH_NAMES, listed, plain
from petseg.io.images import image_stem, image_suffix

THE_FOLDER_ITSELF = "."
_STEP = re.compile(r"(?:iter|step)_?(\d+)")
_PART_OF_A_CASE = re.compile(f"({MASK_NAME}|pet|suv|ct|ctres)(_ct)?|{_STEP.pattern}")

Files = tuple[Path, ...]


@dataclass(frozen=True)
class Masks:
    """One side of a case: a single mask, or one for each step of an interactive run."""

    case: str
    files: Files


def find_truths(folder: Path) -> list[Masks]:
    return _find(folder, lambda files: _first_named(files, TRUTH_NAMES))


def find_predictions(folder: Path) -> list[Masks]:
    return _find(folder, lambda files: _steps_among(files) or _first_named(files, PREDICTION_NAMES))


def case_of(file: Path) -> str:
    """A file's own name, or its folder's if it is only called truth, mask or the like."""
    return file.absolute().parent.name if _PART_OF_A_CASE.fullmatch(plain(_stem(file))) else _stem(file)


def rivals(first: Path, second: Path) -> InputError:
    return InputError(f"{first} and {second} are masks of the same case. Move one of them away.")


def _find(folder: Path, choose: Callable[[Files], Files]) -> list[Masks]:
    found = list(_walk(folder, Path(), choose, set()))
    if not found:
        raise InputError(
            f"{folder} holds no masks. Give a folder of <case>.nii.gz, or of <case>/mask.nii.gz and "
            "<case>/truth.nii.gz (also .nii, .mha, .nrrd or .dcm)."
        )
    return found


def _walk(folder: Path, case: Path, choose: Callable[[Files], Files], above: set[Path]) -> Iterator[Masks]:
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    files = tuple(path for path in entries if image_suffix(path) or path.suffix.lower() == ".dcm")
    if own := choose(files):
        yield Masks(case.as_posix(), own)
        if case.parts:
            return
    for file in files:
        slice_of_a_series = case.parts and not image_suffix(file)
        if not (slice_of_a_series or _PART_OF_A_CASE.fullmatch(plain(_stem(file)))):
            yield Masks((case / _stem(file)).as_posix(), (file,))
    above = above | {folder.resolve()}
    for path in entries:
        if path.is_dir() and path.resolve() not in above:
            yield from _walk(path, case / path.name, choose, above)


def _stem(file: Path) -> str:
    return image_stem(file) if image_suffix(file) else file.stem


def _first_named(files: Files, names: Sequence[str]) -> Files:
    for name in names:
        match [file for file in files if plain(_stem(file)) == name]:
            case [only]:
                return (only,)
            case [first, second, *_]:
                raise rivals(first, second)
    return ()


def _steps_among(files: Files) -> Files:
    steps = sorted((int(step[1]), file) for file in files if (step := _STEP.fullmatch(plain(_stem(file)))))
    numbers = [number for number, _ in steps]
    if numbers != list(range(len(steps))):
        raise InputError(
            f"{files[0].parent} holds the steps {listed(map(str, numbers))}. "
            "An area needs one mask for every step from 0 on."
        )
    return tuple(file for _, file in steps)
