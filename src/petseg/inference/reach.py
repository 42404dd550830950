"""How far the whole ensemble may lie from what one member, or a neighbouring window, has said."""

from math import sqrt

import numpy as np

from petseg.grid import Array

LEAST_LOGITS = 5.0
SHARE_OF_PLAIN = 0.55
DISPUTES = 1.5
_GROWTH_THAT_COUNTS = 1.1


class Reach:
    """In logits. Their scale is each model's own, so the reach grows with two things seen in the scan:
    how deep ordinary tissue lies, and how far apart members are where they dispute a voxel.
    """

    def __init__(self) -> None:
        self.logits = LEAST_LOGITS
        self._plain: list[float] = []
        self._squares, self._disputed = 0.0, 0

    def see_first(self, margin: Array) -> None:
        self._plain.append(float(np.median(margin)))

    def see_further(self, margin: Array, mean_before: Array) -> None:
        gaps = (margin - mean_before)[(margin > 0) != (mean_before > 0)]
        self._squares += float(np.square(gaps).sum())
        self._disputed += len(gaps)

    def grew(self) -> bool:
        """Take in what was seen. It never shrinks, so that no decision is undone."""
        plain = -SHARE_OF_PLAIN * float(np.median(self._plain or [0]))
        wanted = max(plain, DISPUTES * sqrt(self._squares / max(self._disputed, 1)))
        if wanted < _GROWTH_THAT_COUNTS * self.logits:
            return False
        self.logits = wanted
        return True
