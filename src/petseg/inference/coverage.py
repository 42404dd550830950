"""Which passes have run, and how far their mean may lie from the mean of all.

Most of what sets a pass apart is its member, and a member errs alike in every window that shows a voxel.
So overlapping windows that share out the members come much nearer than the same members in each.
"""

from collections.abc import Sequence

import numpy as np

from petseg.grid import Array
from petseg.inference.ensemble import Member, Pass
from petseg.inference.windows import Tiling, Window
from petseg.models.card import Card

# What else sets a pass apart, as variances where a member has 1.
_OF_A_WINDOW, _OF_A_LOCAL_NETWORKS_WINDOW = 0.3, 0.015
_OF_A_PASS, _OF_AN_ALIGNED_PASS = 0.09, 0.03
_OF_BORDERS = 0.1
"""All windows that cut a mass misjudge it in the same direction."""
_BORDER_POWER = 0.25
"""A window errs more at a voxel that others hold better: by this power of their shares' ratio."""


class Coverage:
    def __init__(self, tiling: Tiling, members: Sequence[Member], card: Card) -> None:
        self.tiling, self.members = tiling, members
        self.done = np.zeros((*tiling.counts, len(members)), bool)
        self.likeness = _likeness(members)
        of_a_window = _OF_A_LOCAL_NETWORKS_WINDOW if card.is_local else _OF_A_WINDOW
        of_a_pass = _OF_AN_ALIGNED_PASS if card.aligned else _OF_A_PASS
        of_all = 1 - self.likeness.mean() + of_a_window + of_a_pass
        self.variances = np.array([1, of_a_window, of_a_pass, _OF_BORDERS]) / of_all

    def book(self, window: Window, member: int) -> Pass:
        self.done[*window, member] = True
        return Pass(window, self.members[member])

    def least_like(self, member: int) -> int:
        """Of several, the next in order. It is of another fold, if there is one."""
        return (member + int(np.roll(self.likeness[member], -member).argmin())) % len(self.members)


class Tally:
    """What the passes of a coverage have seen of some voxels."""

    def __init__(self, coverage: Coverage, voxels: Array) -> None:
        self._coverage = coverage
        self._shares = coverage.tiling.shares_of(voxels)
        self._sways = [
            axis ** (1 - _BORDER_POWER) * axis.max(1, keepdims=True) ** _BORDER_POWER for axis in self._shares
        ]
        """How much of a window's error reaches the mean of all."""
        self.seen = _over_windows(coverage.done, self._shares)
        """For each voxel and member, the summed shares of the windows that it has run in."""
        # Sums over the windows, with their counts of passes to the power of 0, 1 and 2.
        counts = coverage.done.sum(-1, keepdims=True) ** np.arange(3)
        self._plain = _over_windows(counts[..., :2], self._sways)
        self._squared = _over_windows(counts, [axis**2 for axis in self._sways])

    def shares(self, window: Window) -> Array:
        return _of_window(self._shares, window)

    def book(self, window: Window, member: int) -> Pass:
        count, sways = self._coverage.done[window].sum(), _of_window(self._sways, window)
        self.seen[:, member] += self.shares(window)
        self._plain[:, 1] += sways
        self._squared[:, 1:] += np.outer(sways**2, [1, 2 * count + 1])
        return self._coverage.book(window, member)

    def errors(self, rows: Array | slice = slice(None)) -> Array:
        """The standard error at each voxel, where one pass has 1.

        Each source of variance counts by how far its weights in the blend are from those of all passes.
        """
        seen, plain, squared = self.seen[rows], self._plain[rows].T, self._squared[rows].T
        members, votes = seen.shape[1], seen.sum(1).clip(1e-30)
        surplus = seen / votes[:, None] - 1 / members
        of_members = (np.einsum("vm,mn->vn", surplus, self._coverage.likeness) * surplus).sum(1)
        of_windows = squared[2] / votes**2 - 2 * squared[1] / votes + squared[0]
        of_passes = squared[1] / votes**2 - (2 * squared[1] / votes - squared[0]) / members
        of_borders = (plain[1] / votes - plain[0]) ** 2
        variances = np.einsum(
            "k,kv->v", self._coverage.variances, [of_members, of_windows, of_passes, of_borders]
        )
        return np.sqrt(variances.clip(0, 1))


def _likeness(members: Sequence[Member]) -> Array:
    """Their covariance. Another fold halves it, and so does each axis that only one of two mirrors."""
    traits = np.array([[fold, *(axis in mirrored for axis in (-3, -2, -1))] for fold, mirrored in members])
    return 0.5 ** (traits[:, None] != traits).sum(-1)


def _of_window(weights: Sequence[Array], window: Window) -> Array:
    along_z, along_y, along_x = (axis[:, index] for axis, index in zip(weights, window, strict=True))
    return along_z * along_y * along_x


def _over_windows(values: Array, weights: Sequence[Array]) -> Array:
    """From a row of values for each window to their weighted sum at each voxel."""
    along_z, along_y, along_x = weights
    sums = np.zeros((len(along_z), values.shape[-1]))
    for layer, of_layer in zip(values.astype(float), along_z.T, strict=True):
        held = np.flatnonzero(of_layer)
        by_row = np.einsum("vx,yxc->vyc", along_x[held], layer)
        sums[held] += np.einsum("vy,vyc->vc", along_y[held] * of_layer[held, None], by_row)
    return sums
