"""Choosing the passes that bring the errors at some voxels down to what they can bear."""

from collections.abc import Iterator
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple

import numpy as np

from petseg.grid import Array
from petseg.inference.coverage import Coverage, Tally
from petseg.inference.ensemble import Pass

_ROUNDING = 1e-6
_WANING = 0.5
"""A window's next pass is worth less by this power of the passes that it has had."""


class Demand(NamedTuple):
    """It is met when the weighted sum of the errors beyond `bearable` is at most `slack`."""

    voxels: Array
    weights: Array
    bearable: Array
    slack: float = 0.0


def plan(coverage: Coverage, demand: Demand) -> Iterator[Pass]:
    """Book, one by one, the member that is most lacking in the window that holds most of the excess."""
    tally = Tally(coverage, demand.voxels)

    def excess_of(rows: Array | slice) -> Array:
        return demand.weights[rows] * (tally.errors(rows) - demand.bearable[rows] - _ROUNDING).clip(0)

    excess = excess_of(slice(None))
    left, queue = excess.sum(), [(-inf, window) for window in tally.rows]
    while queue and left > demand.slack:
        _, window = heappop(queue)
        done, rows = coverage.done[window], tally.rows[window]
        needs = tally.shares[window] * excess[rows]
        if done.all() or not needs.any():
            continue
        worth = needs.sum() / (done.sum() + 1) ** _WANING
        # Worths seldom rise, so one that still beats the others' last known ones is the best.
        if not queue or worth >= -queue[0][0]:
            seen = tally.seen[rows]
            so_far = np.einsum("v,vm->m", needs / seen.sum(1).clip(1e-30), seen)
            yield tally.book(window, int(np.where(done, inf, coverage.likeness @ so_far).argmin()))
            before, excess[rows] = excess[rows].sum(), excess_of(rows)
            left += excess[rows].sum() - before
        heappush(queue, (-worth, window))
