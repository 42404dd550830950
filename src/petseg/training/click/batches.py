"""Batches for the click network, each a function of its step alone."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from petseg.grid import Array
from petseg.training.click.bodies import patient
from petseg.training.click.examples import empty_example, example
from petseg.training.click.scenes import Scene, focus, focus_in, mass

_SIZE = 8
_KINDS_WITHOUT_REAL = ["focus"] * 4 + ["mass"] * 4
_KINDS_WITH_REAL = ["focus"] * 2 + ["mass"] * 2 + ["real"] * 4 + ["body"]
_FOCI_IN_REAL_TISSUE = 0.2
_USES_OF_A_SCENE = 3
_PATIENTS, _USES_OF_A_PATIENT = 5, 50
_CLICKS_ON_NOTHING = 0.55


class Batches:
    def __init__(self, real: Sequence[Scene], seed: Sequence[int]) -> None:
        self._real, self._seed = real, seed
        self._kinds = _KINDS_WITH_REAL if real else _KINDS_WITHOUT_REAL
        self._generated = lru_cache(40 * _SIZE)(self._generate)
        self._patient = lru_cache(2 * _PATIENTS)(
            lambda number: patient(np.random.default_rng([*seed, number, 0, 2]))
        )

    def __call__(self, step: int) -> tuple[Array, Array]:
        rng = np.random.default_rng([*self._seed, step])
        examples = [self._example(slot, step, rng) for slot in range(len(self._kinds))]
        inputs, truths = zip(*examples, strict=True)
        return np.stack(inputs), np.stack(truths)

    def _example(self, slot: int, step: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self._kinds[slot] == "real":
            return example(self._real[int(rng.integers(len(self._real)))], rng, real=True)
        if self._kinds[slot] != "body":
            return example(self._generated(slot, step // _USES_OF_A_SCENE + int(rng.integers(20))), rng)
        body = self._patient(step // _USES_OF_A_PATIENT + int(rng.integers(_PATIENTS)))
        if not body.lesions or rng.random() < _CLICKS_ON_NOTHING:
            return empty_example(body.study, body.look_at_nothing(rng), rng)
        return example(body.lesions[int(rng.integers(len(body.lesions)))], rng)

    def _generate(self, slot: int, number: int) -> Scene:
        rng = np.random.default_rng([*self._seed, number, slot, 1])
        if self._kinds[slot] == "mass":
            return mass(rng)
        if self._real and rng.random() < _FOCI_IN_REAL_TISSUE:
            return focus_in(self._real[int(rng.integers(len(self._real)))], rng)
        return focus(rng)
