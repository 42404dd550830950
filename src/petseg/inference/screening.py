"""The default way through a scan: cover the body, then spend passes only where they can change the mask.

Every pass is one that `--exact` makes too, so a scan full of doubt ends as `--exact` does, and no later.
"""

from math import prod, sqrt

from petseg.grid import Array, Box, bounding_box, grown, shifted
from petseg.inference.budget import Budget
from petseg.inference.device import DeviceArray, fetch
from petseg.inference.doubt import unsettled_voxels
from petseg.inference.ensemble import Ensemble, Pass
from petseg.inference.reach import Reach
from petseg.inference.sweep import Sweep, passes_of
from petseg.inference.windows import Window
from petseg.progress import Progress

_SAMPLES_A_SIDE = 48


class Screening(Sweep):
    def __init__(self, ensemble: Ensemble, budget: Budget, progress: Progress) -> None:
        super().__init__(ensemble, budget, progress)
        self._reach = Reach()
        self._means: dict[Window, DeviceArray] = {}
        """Of the windows that have had some members but not all."""
        self._doubts: dict[Window, int] = {}
        self._found = 0
        """The voxels of tumour that the cover saw."""

    def run(self) -> None:
        self._do(passes_of(self.cover, self.members[:1]), essential=True)
        if len(self.card.folds) > 1:  # one fold can be blind to a lesion that the others agree on
            self._do(passes_of(self.cover, self.members[1:2]))
        self._found = int((self.blend.sums[self.card.margins_by_head[0]] > 0).all(0).sum())
        size, doubtful = self.ensemble.backend.batch_size, list[Window]()
        # Doubt seldom returns to a settled window, so those are asked again only when no other is left.
        while not self.budget.ran_out and (
            doubtful := self._doubtful(doubtful) or self._doubtful(self.in_body)
        ):
            for first in range(0, len(doubtful), size):
                # The window before may have settled the matter.
                windows = filter(self._doubt, doubtful[first : first + size])
                passes = [job for window in windows for job in self._next(window)]
                self._do(sorted(passes, key=lambda job: job.member.fold))

    def _doubtful(self, windows: list[Window]) -> list[Window]:
        if self._reach.changed():
            self._doubts.clear()
        return sorted(filter(self._doubt, windows), key=self._doubt, reverse=True)

    def _next(self, window: Window) -> list[Pass]:
        """A quarter as many members again; more on a GPU, where a pass costs less than weighing the doubt."""
        done, backend = self.done[window], self.ensemble.backend
        more = max(done, backend.batch_size // 2, 1) if backend.device.is_gpu else max(done // 4, 1)
        return passes_of([window], self.members[done : done + more])

    def _absorb(self, window: Window, margins: DeviceArray) -> None:
        """A window weighs the same however many members it has had, so the blend holds their mean."""
        done, mean = self.done[window], self._means.pop(window, 0)
        if done == 1:
            self._reach.see_first(self._sample(margins))
        else:
            self._reach.see_further(self._sample(margins), self._sample(mean))
        change = (margins - mean) / done
        self.blend.add(window, change, votes=int(done == 1))
        if done < len(self.members):
            self._means[window] = mean + change
        for other in [other for other in self._doubts if self.tiling.overlap(window, other)]:
            del self._doubts[other]

    def _doubt(self, window: Window) -> int:
        """How many voxels of unsettled lesions the window's remaining members could turn."""
        if self.done[window] == len(self.members):
            return 0
        if window not in self._doubts:
            box = grown(self.tiling.box(window), 0, self.tiling.shape)
            leads = self._leads(self.blend.mean(box))
            self._doubts[window] = sum(self._open_voxels(window, box, lead) for lead in leads)
        return self._doubts[window]

    def _open_voxels(self, window: Window, box: Box, lead: DeviceArray) -> int:
        reach = self._reach.logits * _unknown(self.done[window], len(self.members))
        near = bounding_box(fetch((lead > -reach) & (lead != 0)))
        if near is None:
            return 0
        swing = reach * prod(map(self.blend.device.put, self.tiling.share(window, shifted(near, box))))
        used = self._reach.used if self.done[window] else 1  # disputes say nothing of an unseen window
        return unsettled_voxels(lead[near], swing, used, self._found)

    def _leads(self, margins: DeviceArray) -> list[DeviceArray]:
        """For each head, the lesion's lead over its closest rival, in logits."""
        library = self.blend.device.library
        leads = [library.amin(margins[head], 0) for head in self.card.margins_by_head]
        if self.card.averaging == "logits":
            return leads
        return [2 * library.arctanh(lead.clip(-1 + 1e-7, 1 - 1e-7)) for lead in leads]

    def _sample(self, margins: DeviceArray) -> Array:
        step = max(min(self.card.window) // _SAMPLES_A_SIDE, 2)
        return fetch(self._leads(margins[:, ::step, ::step, ::step])[0])


def _unknown(done: int, members: int) -> float:
    """The error of a mean over `done` of the members, drawn without replacement, against that of one."""
    return sqrt((members - done) / (done * members)) if done else 1.0
