"""Which prediction belongs to which truth."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from petseg.errors import InputError
from petseg.io.images import image_stem, image_suffix

# What the mask is called in a folder that holds one case, most telling first.
PREDICTION_NAMES = ("prediction", "pred", "mask", "segmentation", "seg")
TRUTH_NAMES = ("truth", "ground_truth", "gt", "label", "seg", "segmentation", "mask")
_ROLES = "|".join({*PREDICTION_NAMES, *TRUTH_NAMES})
_ROLE_ENDING = re.compile(f"(_({_ROLES}|0000))+$")
_PART_OF_A_CASE = re.compile(f"({_ROLES}|pet|suv|ct|ctres)(_ct)?")
_STEP = re.compile(r"(?:iter|step)_?(\d+)")
_MAX_NAMES_LISTED = 50


@dataclass(frozen=True)
class Masks:
    """One side of a case: a single mask, or one for each step of an interactive run."""

    case: str
    files: tuple[Path, ...]


@dataclass(frozen=True)
class Pair:
    case: str
    truth: Path
    predictions: Sequence[Path | None]
    """One for each step. None stands for an empty mask."""


def case_key(name: str) -> str:
    """What both sides must share: letter case, punctuation and endings such as _seg do not count."""
    return _ROLE_ENDING.sub("", _plain(name))


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - _MAX_NAMES_LISTED
    return ", ".join(names[:_MAX_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")


def find_masks(folder: Path, names: Sequence[str]) -> list[Masks]:
    """Files named after their case, and folders named after their case that hold one of `names` or steps."""
    found = list(_masks_under(folder, Path(), names))
    if not found:
        raise InputError(
            f"{folder} holds no masks. Give a folder of <case>.nii.gz or <case>/{names[0]}.nii.gz files "
            "(or .nii, .mha, .nrrd)."
        )
    return found


def pair_up(
    predictions: Iterable[Masks], truths: Iterable[Masks], missing_as_empty: bool
) -> tuple[list[Pair], list[str]]:
    """A pair for every truth, and the names of the predictions that have none."""
    predicted, true = _by_key(predictions), _by_key(truths)
    missing = [masks.case for key, masks in true.items() if key not in predicted]
    spare = [masks.case for key, masks in predicted.items() if key not in true]
    if len(missing) == len(true) and spare:
        raise InputError(
            f"No prediction ({listed(spare)}) is named like a truth ({listed(missing)}). "
            "Name each prediction after its case."
        )
    if missing and not missing_as_empty:
        raise InputError(
            f"{len(missing)} of {len(true)} cases have no prediction: {listed(missing)}. Leaving them out "
            "would flatter the mean. Add them, or score them as empty masks with --missing-as-empty."
        )
    empty = [None] * _common_steps([masks for key, masks in predicted.items() if key in true])
    pairs = [
        Pair(truth.case, truth.files[0], predicted[key].files if key in predicted else empty)
        for key, truth in true.items()
    ]
    return pairs, spare


def _plain(name: str) -> str:
    return re.sub(r"[\s./\\_-]+", "_", unicodedata.normalize("NFC", name).casefold())


def _masks_under(folder: Path, case: Path, names: Sequence[str]) -> Iterator[Masks]:
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    images = [
        (_plain(image_stem(path)), path) for path in entries if image_suffix(path) and not path.is_dir()
    ]
    own = _steps_in(folder, images) if names is PREDICTION_NAMES else ()
    if own := own or _first_named(images, names):
        yield Masks(case.as_posix(), own)
    if not (own and case.parts):
        for stem, path in images:
            if not (_PART_OF_A_CASE.fullmatch(stem) or _STEP.fullmatch(stem)):
                yield Masks((case / image_stem(path)).as_posix(), (path,))
        for path in entries:
            if path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
                yield from _masks_under(path, case / path.name, names)


def _first_named(images: list[tuple[str, Path]], names: Sequence[str]) -> tuple[Path, ...]:
    for name in names:
        match [path for stem, path in images if stem == name]:
            case [only]:
                return (only,)
            case [first, second, *_]:
                raise _rivals(first, second)
    return ()


def _steps_in(folder: Path, images: list[tuple[str, Path]]) -> tuple[Path, ...]:
    steps = sorted((int(step[1]), path) for stem, path in images if (step := _STEP.fullmatch(stem)))
    if [number for number, _ in steps] != list(range(len(steps))):
        raise InputError(
            f"{folder} holds the steps {listed(str(number) for number, _ in steps)}. "
            "An area needs one mask for every step from 0 on."
        )
    return tuple(path for _, path in steps)


def _by_key(found: Iterable[Masks]) -> dict[str, Masks]:
    by_key: dict[str, Masks] = {}
    for masks in found:
        if (rival := by_key.setdefault(case_key(masks.case), masks)) is not masks:
            raise _rivals(rival.files[0], masks.files[0])
    return by_key


def _rivals(first: Path, second: Path) -> InputError:
    return InputError(f"{first} and {second} are masks of the same case. Move one of them away.")


def _common_steps(predictions: list[Masks]) -> int:
    by_steps = {len(masks.files): masks.case for masks in predictions}
    if len(by_steps) > 1:
        examples = ", ".join(f"{case} has {steps}" for steps, case in by_steps.items())
        raise InputError(
            f"The cases differ in their number of steps ({examples}), so their areas cannot be averaged. "
            "Give every case the same steps."
        )
    return max(by_steps, default=1)
