"""Many predictions against their truths, on every core."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from petseg.evaluation.editions import Edition
from petseg.evaluation.evaluate import LESION_COLUMNS, Evaluation
from petseg.evaluation.overlap import find_lesions
from petseg.evaluation.pairing import Pair, find_pairs
from petseg.evaluation.processes import map_on_all_cores
from petseg.evaluation.summary import Metrics, means, over_steps
from petseg.io.loading import ImageLike
from petseg.io.masks import read_mask, read_truth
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
    structure: str | None = None,
) -> Scores:
    """Score every case that has a truth."""
    pairs, _ = find_pairs(Path(predictions), Path(truths), missing_as_empty)
    return score_pairs(pairs, Edition(edition), structure)


def score_pairs(
    pairs: Sequence[Pair], edition: Edition, structure: str | None = None, progress: Progress = silent
) -> Scores:
    cases: list[CaseScore] = []
    for case in map_on_all_cores(partial(_score_pair, edition=edition, structure=structure), pairs):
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


def _score_pair(pair: Pair, edition: Edition, structure: str | None) -> CaseScore:
    truth = read_truth(pair.truth, pair.predictions[0], structure)
    steps = (file or truth.with_array(np.zeros(truth.grid.shape, np.uint8)) for file in pair.predictions)
    return score_case(pair.case, steps, truth, edition)
