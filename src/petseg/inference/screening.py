"""The default way through a scan: cover the body once, then spend passes only where they can change the mask.

Every pass is one that `--exact` makes too, so a scan full of doubt ends as `--exact` does, and no later.
"""

from math import prod, sqrt

import numpy as np

from petseg.grid import Array, Box, bounding_box, grown
from petseg.inference.budget import Budget
from petseg.inference.device import DeviceArray, fetch
from petseg.inference.ensemble import Ensemble, Pass
from petseg.inference.sweep import Sweep, passes_of
from petseg.inference.windows import Window
from petseg.lesions import label_lesions
from petseg.progress import Progress

REACH = 5.0
"""How far, in logits, the ensemble may lie from what one member or a neighbouring window said."""
OPEN_SHARE = 0.03
"""A lesion is settled once no more of its voxels than this could still change sides."""


class Screening(Sweep):
    def __init__(self, ensemble: Ensemble, budget: Budget, progress: Progress) -> None:
        super().__init__(ensemble, budget, progress)
        self._means: dict[Window, DeviceArray] = {}
        """Of the windows that have had some members but not all."""
        self._doubts: dict[Window, int] = {}

    def run(self) -> None:
        self._do(passes_of(self.cover, self.members[:1]), essential=True)
        size = self.ensemble.backend.batch_size
        while not self.budget.ran_out and (doubtful := list(filter(self._doubt, self.in_body))):
            doubtful.sort(key=self._doubt, reverse=True)
            for first in range(0, len(doubtful), size):
                # The window before may have settled the matter.
                windows = filter(self._doubt, doubtful[first : first + size])
                self._do(sorted((job for w in windows for job in self._next(w)), key=lambda j: j.member.fold))

    def _next(self, window: Window) -> list[Pass]:
        """As many members again as the window has had."""
        done = self.done[window]
        return passes_of([window], self.members[done : max(2 * done, 1)])

    def _absorb(self, window: Window, margins: DeviceArray) -> None:
        """A window weighs the same however many members it has had, so the blend holds their mean."""
        done, mean = self.done[window], self._means.pop(window, 0)
        change = (margins - mean) / done
        self.blend.add(window, change, votes=int(done == 1))
        if done < len(self.members):
            self._means[window] = mean + change
        self._doubts = {
            other: doubt for other, doubt in self._doubts.items() if not self.tiling.overlap(window, other)
        }

    def _doubt(self, window: Window) -> int:
        """How many voxels of unsettled lesions the window's remaining members could turn."""
        if window not in self._doubts:
            done, members = self.done[window], len(self.members)
            self._doubts[window] = (
                0 if done == members else self._open_voxels(window, REACH * _unknown(done, members))
            )
        return self._doubts[window]

    def _open_voxels(self, window: Window, reach: float) -> int:
        box = grown(self.tiling.box(window), 0, self.tiling.shape)
        mean, library = self.blend.mean(box), self.blend.device.library
        return sum(
            self._open_in_head(window, box, self._in_logits(fetch(library.amin(mean[margins], 0))), reach)
            for margins in self.card.margins_by_head
        )

    def _open_in_head(self, window: Window, box: Box, margin: Array, reach: float) -> int:
        near = bounding_box((margin > -reach) & (margin != 0))  # 0 is air that no window has seen
        if near is None:
            return 0
        share = [
            axis[(slice(None),) * n + (near[n],)] for n, axis in enumerate(self.tiling.share(window, box))
        ]
        margin, swing = margin[near], reach * prod(share)
        possible = (margin > -swing) & (margin != 0)
        labels, count = label_lesions(possible)
        sizes = np.bincount(labels[possible], minlength=count + 1)
        still_open = np.bincount(labels[possible & (margin < swing)], minlength=count + 1)
        return int(still_open[still_open > OPEN_SHARE * sizes].sum())

    def _in_logits(self, margin: Array) -> Array:
        if self.card.averaging == "logits":
            return margin
        return 2 * np.arctanh(margin.clip(-1 + 1e-7, 1 - 1e-7))


def _unknown(done: int, members: int) -> float:
    """The error of a mean over `done` of the members, drawn without replacement, against that of one."""
    return sqrt((members - done) / (done * members)) if done else 1.0
