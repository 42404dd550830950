"""Single voxels picked from a dense lead, so that only they leave the device."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from petseg.grid import Array, Shape
from petseg.inference.device import Device, DeviceArray, fetch


class Probes(NamedTuple):
    """Each has one row of every array."""

    voxels: Array
    lead: Array
    variance: Array
    """Of the lead, among the passes so far."""
    stands_for: Array
    """How many voxels, where there are too many to keep all."""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def are_a_sample(self) -> bool:
        return bool((self.stands_for > 1).any())

    def only(self, rows: Array) -> "Probes":
        return Probes(*(column[rows] for column in self))


class Field(NamedTuple):
    """One head's lead in a box."""

    lead: DeviceArray
    variance: DeviceArray
    corner: Array
    device: Device

    def crests(self) -> DeviceArray:
        """Where no face neighbour is higher."""
        crests = self.device.library.ones_like(self.lead, dtype=bool)
        for axis in range(3):
            before, after = ((slice(None),) * axis + (side,) for side in (slice(-1), slice(1, None)))
            rises = self.lead[after] > self.lead[before]
            crests[after] &= rises
            crests[before] &= ~rises
        return crests

    def probes(self, where: DeviceArray, most: int) -> Probes:
        places = self.device.library.argwhere(where.reshape(-1))[:, 0]
        every = max(ceil(len(places) / most), 1)
        voxels = np.transpose(np.unravel_index(fetch(places[::every]), where.shape))
        lead, variance = (fetch(values[*voxels.T]) for values in (self.lead, self.variance))
        return Probes(voxels + self.corner, lead, variance, np.full(len(voxels), every))

    def around(self, voxels: Array, radii: Shape) -> Array:
        """The lead in a box about each voxel."""
        offsets = np.ix_(*(np.arange(-radius, radius + 1) for radius in radii))
        centres = (voxels - self.corner).T[..., None, None, None]
        axes = zip(centres, offsets, self.lead.shape, strict=True)
        return fetch(self.lead[*((centre + offset).clip(0, side - 1) for centre, offset, side in axes)])
