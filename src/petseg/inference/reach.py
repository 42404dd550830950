"""How far the whole ensemble may lie from what one member, or a neighbouring window, has said."""

from math import sqrt

import numpy as np

from petseg.grid import Array

LEAST_LOGITS = 5.0
SHARE_OF_PLAIN = 0.55
DISPUTES = 1.5
_GROWTH_THAT_COUNTS = 1.1
_LEAST_DISPUTED_VOXELS = 10


class Reach:
    """In logits. Their scale is each model's own, so the reach grows with two things seen in the scan:
    how deep ordinary tissue lies, and how far apart members are where they dispute a voxel.
    """

    def __init__(self) -> None:
        self.logits = LEAST_LOGITS
        self.used = 1.0
        """The share of the reach that the members' disputes take up; all of it until some were seen."""
        self._plain: list[float] = []
        self._squares, self._disputed = 0.0, 0

    def see_first(self, margin: Array) -> None:
        self._plain.append(float(np.median(margin)))

    def see_further(self, margin: Array, mean_before: Array) -> None:
        gaps = (margin - mean_before)[(margin > 0) != (mean_before > 0)]
        self._squares += float(np.square(gaps).sum())
        self._disputed += len(gaps)

    def changed(self) -> bool:
        """Take in what was seen. The reach never shrinks, so that no doubt about a lesion is forgotten."""
        before = self.logits, self.used
        disputes = DISPUTES * sqrt(self._squares / max(self._disputed, 1))
        wanted = max(disputes, -SHARE_OF_PLAIN * float(np.median(self._plain or [0])))
        if wanted >= _GROWTH_THAT_COUNTS * self.logits:
            self.logits = wanted
        used = min(disputes / self.logits, 1.0) if self._disputed >= _LEAST_DISPUTED_VOXELS else 1
        if not 1 / _GROWTH_THAT_COUNTS < used / self.used < _GROWTH_THAT_COUNTS:
            self.used = used
        return (self.logits, self.used) != before
