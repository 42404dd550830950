"""Batches of phantom windows. Each depends on its seed and step alone."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from petseg.grid import Array, Shape
from petseg.inference.normalise import normalise
from petseg.models.card import Card
from petseg.training.bundled_data import Sources
from petseg.training.phantoms.body import Body, make_body
from petseg.training.phantoms.real_tumours import RealTumour
from petseg.training.phantoms.tissues import Tracer
from petseg.training.phantoms.windows import Window, phantom_window, real_window

ORGAN_CELL = 4
"""The network names one organ for each cube of this many voxels a side."""
_POOL = 24
_PSMA_SHARE = 0.27
_REAL_SHARE = 0.14
_TURNED_PER_BODY = 2
_CT_SHARE = 0.55
_CORE = 0.9
_SMALLEST_CORE_VOXELS = 5


class Batches:
    """Windows come from a pool of bodies whose oldest gives way to a new one every `steps_per_body`."""

    def __init__(
        self,
        sources: Sources,
        card: Card,
        seed: Sequence[int],
        steps_per_body: int,
        *,
        held_out: bool = False,
    ) -> None:
        self._sources, self._card, self._seed = sources, card, seed
        self._steps_per_body, self._held_out = steps_per_body, held_out
        self._tumours = sources.tumours(held_out=held_out)
        self._body = lru_cache(2 * _POOL)(self._make_body)
        self._turned = lru_cache(2 * _POOL * _TURNED_PER_BODY)(self._turn_tumour)

    def batch(self, step: int, size: int, shape: Shape) -> tuple[Array, ...]:
        """The network's input, each voxel's share of lesion and of a core, and the organ of each cell."""
        rng = np.random.default_rng([*self._seed, 0, step])
        windows = [self._window(rng, step, shape) for _ in range(size)]
        return (
            np.stack([self._channels(window, with_ct=rng.random() < _CT_SHARE) for window in windows]),
            np.stack([window.lesion for window in windows], dtype=np.float32),
            np.stack([core_shares(window.lesion) for window in windows]),
            np.stack([hottest_organs(window) for window in windows], dtype=np.int64),
        )

    def _window(self, rng: Generator, step: int, shape: Shape) -> Window:
        voxel_mm = self._card.spacing_mm[0]
        oldest = step // self._steps_per_body
        numbers = range(oldest * _TURNED_PER_BODY, (oldest + _POOL) * _TURNED_PER_BODY)
        tumours = [self._turned(number) for number in numbers if self._tumours]
        if tumours and rng.random() < _REAL_SHARE:
            return real_window(rng, tumours[rng.integers(len(tumours))], shape, voxel_mm)
        return phantom_window(rng, self._body(oldest + int(rng.integers(_POOL))), shape, voxel_mm, tumours)

    def _turn_tumour(self, number: int) -> RealTumour:
        return self._tumours[number % len(self._tumours)].turned(
            np.random.default_rng([*self._seed, 2, number])
        )

    def _make_body(self, number: int) -> Body:
        rng = np.random.default_rng([*self._seed, 1, number])
        tracer: Tracer = "psma" if rng.random() < _PSMA_SHARE else "fdg"
        organs = self._sources.organ_map(tracer, int(rng.integers(2**31)), held_out=self._held_out)
        return make_body(rng, tracer, self._card.spacing_mm[0], organs, to_feet=rng.random() < 0.1)

    def _channels(self, window: Window, *, with_ct: bool) -> Array:
        pet, ct = self._card.channels
        return np.stack([normalise(window.pet, pet), normalise(window.ct, ct) * with_ct], dtype=np.float32)


def core_shares(lesion: Array) -> Array:
    """Weights that add up to one over each lesion's core, however small it is."""
    cores, _ = ndimage.label(lesion > _CORE)
    shares = 1 / np.maximum(np.bincount(cores.ravel()), _SMALLEST_CORE_VOXELS).astype(np.float32)
    shares[0] = 0
    weights: Array = shares[cores]
    return weights


def hottest_organs(window: Window) -> Array:
    """For each cell, the label of its hottest voxel: a small hot organ then counts as much as a large one."""
    cells = [side // ORGAN_CELL for side in window.pet.shape]
    split = [part for count in cells for part in (count, ORGAN_CELL)]
    pet, organs = (
        image.reshape(split).transpose(0, 2, 4, 1, 3, 5).reshape(*cells, -1)
        for image in (window.pet, window.organs)
    )
    return np.take_along_axis(organs, pet.argmax(-1, keepdims=True), -1)[..., 0]
