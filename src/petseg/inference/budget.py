"""Ending in time. The engine orders its passes by their worth, and the budget says where to stop."""

from collections.abc import Iterable, Iterator
from math import inf
from time import monotonic

from petseg.inference.ensemble import Pass

_SAFETY_SHARE = 0.05
_FINISHING_S_A_VOXEL = 2e-8  # restoring and writing the mask, with room for a slow machine


class Budget:
    def __init__(self, seconds: float | None, started: float, scan_voxels: int, batch_size: int) -> None:
        usable_s = inf if seconds is None else seconds * (1 - _SAFETY_SHARE)
        self._deadline = started + usable_s - _FINISHING_S_A_VOXEL * scan_voxels
        self._batch_size = batch_size
        self._spent_s, self._passes = 0.0, 0
        self.ran_out = False

    def meter(self, passes: Iterable[Pass], *, essential: bool = False) -> Iterator[Pass]:
        """Hand out passes while those so far say that more will fit. Essential ones always go."""
        for job in passes:
            before = monotonic()
            pass_s = self._spent_s / max(self._passes, 1)
            if not essential and before + (self._batch_size + 1) * pass_s > self._deadline:
                self.ran_out = True
                return
            yield job
            self._spent_s += monotonic() - before
            self._passes += 1
