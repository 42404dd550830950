"""Many predictions against their truths, on every core."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from petseg.errors import InputError
from petseg.evaluation.editions import Edition
from petseg.evaluation.evaluate import LESION_COLUMNS, Evaluation
from petseg.evaluation.overlap import find_lesions
from petseg.evaluation.pairing import PREDICTION_NAMES, TRUTH_NAMES, Pair, find_masks, pair_up
from petseg.evaluation.summary import Metrics, means, over_steps
from petseg.io.images import image_stem
from petseg.io.loading import ImageLike
from petseg.io.masks import read_mask
from petseg.io.tables import write_table
from petseg.progress import Progress, silent
from petseg.volume import Volume

FORMAT_VERSION = 1


@dataclass(frozen=True)
class CaseScore:
    case: str
    steps: list[Metrics]
    lesions: list[dict[str, object]]
    """Of the last step."""

    @property
    def metrics(self) -> Metrics:
        return over_steps(self.steps) if len(self.steps) > 1 else self.steps[0]


@dataclass(frozen=True)
class Scores:
    cases: list[CaseScore]
    edition: Edition

    @property
    def means(self) -> dict[str, float]:
        return means([case.metrics for case in self.cases])

    @property
    def step_means(self) -> list[dict[str, float]]:
        return [means(step) for step in zip(*(case.steps for case in self.cases), strict=True)]

    def by_case(self) -> list[dict[str, object]]:
        return [{"case": case.case, **case.metrics} for case in self.cases]

    def by_lesion(self) -> list[dict[str, object]]:
        return [{"case": case.case, **lesion} for case in self.cases for lesion in case.lesions]

    def cases_with(self, metric: str) -> int:
        """How many cases its mean is over."""
        return sum(not np.isnan(case.metrics[metric]) for case in self.cases)

    def write_tables(self, by_case: Path | None, by_lesion: Path | None = None) -> None:
        if by_case:
            write_table(by_case, self.by_case())
        if by_lesion:
            write_table(by_lesion, self.by_lesion(), ["case", *LESION_COLUMNS])


def evaluate_folders(
    predictions: str | PathLike[str],
    truths: str | PathLike[str],
    edition: Edition | str = Edition.I,
    missing_as_empty: bool = False,
) -> Scores:
    """Score every case that has a truth."""
    pairs, _ = find_pairs(Path(predictions), Path(truths), missing_as_empty)
    return score_pairs(pairs, Edition(edition))


def find_pairs(prediction: Path, truth: Path, missing_as_empty: bool) -> tuple[list[Pair], list[str]]:
    """The pairs in two masks or folders, and the names of the predictions that have no truth."""
    for path in (prediction, truth):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a mask or a folder of masks.")
    if prediction.is_dir() and truth.is_dir():
        sides = find_masks(prediction, PREDICTION_NAMES), find_masks(truth, TRUTH_NAMES)
        return pair_up(*sides, missing_as_empty)
    (only_truth,) = _one_case(truth, TRUTH_NAMES)
    return [Pair(image_stem(only_truth), only_truth, _one_case(prediction, PREDICTION_NAMES))], []


def score_pairs(pairs: Sequence[Pair], edition: Edition, progress: Progress = silent) -> Scores:
    cases: list[CaseScore] = []
    # Threads are enough: unpacking, labelling and searching all leave the interpreter's lock.
    with ThreadPoolExecutor(_workers(len(pairs))) as pool:
        for case in pool.map(partial(_score_pair, edition=edition), pairs):
            cases.append(case)
            progress(len(cases), len(pairs))
    return Scores(cases, edition)


def score_case(case: str, steps: Iterable[ImageLike], truth: Volume, edition: Edition) -> CaseScore:
    """Score the mask of each step. The truth is labelled once."""
    true_lesions = find_lesions(truth)
    metrics: list[Metrics] = []
    for mask in steps:
        evaluation = Evaluation.of(find_lesions(read_mask(mask, like=truth)), true_lesions, edition)
        metrics.append(evaluation.metrics())
    return CaseScore(case, metrics, evaluation.lesions())


def _score_pair(pair: Pair, edition: Edition) -> CaseScore:
    truth = read_mask(pair.truth)
    steps = (file or truth.with_array(np.zeros(truth.grid.shape, np.uint8)) for file in pair.predictions)
    return score_case(pair.case, steps, truth, edition)


def _workers(jobs: int) -> int:
    if jobs == 1:
        return 1
    from joblib import cpu_count  # unlike the standard library's, it knows a container's share

    return cpu_count()


def _one_case(path: Path, names: Sequence[str]) -> tuple[Path, ...]:
    if not path.is_dir():
        return (path,)
    only, *others = find_masks(path, names)
    if others:
        raise InputError(
            f"{path} holds {len(others) + 1} cases, and the other side is one mask. "
            "Give two masks or two folders."
        )
    return only.files
