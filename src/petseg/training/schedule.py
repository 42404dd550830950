"""How long and how fast a network learns. Reading this needs no torch."""

from math import cos, pi
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from petseg.networks.specs import Strict


class Schedule(Strict):
    steps: PositiveInt
    learning_rate: PositiveFloat
    optimiser: Literal["adam", "adamw", "muon", "sgd"] = "adam"
    momentum: float = Field(default=0.9, gt=0, lt=1)
    """Nesterov's for SGD and Muon, the first beta for Adam."""
    weight_decay: NonNegativeFloat = 0.0
    decay: Literal["constant", "cosine", "poly", "halving"] = "cosine"
    halving_steps: PositiveInt = 1000
    warmup_steps: NonNegativeInt = 0
    averaging_steps: PositiveInt = 1
    """The result is an exponential average of the weights, with a memory of this many steps."""
    validations: PositiveInt = 10
    """How often, after the untrained network, the curves get a point."""

    def learning_rate_at(self, step: int) -> float:
        share = step / self.steps
        decay = {
            "constant": 1.0,
            "cosine": (1 + cos(pi * share)) / 2,
            "poly": (1 - share) ** 0.9,
            "halving": 0.5 ** (step // self.halving_steps),
        }[self.decay]
        return self.learning_rate * decay * min(1, (step + 1) / (self.warmup_steps + 1))

    def validates_after(self, steps_done: int) -> bool:
        return steps_done * self.validations % self.steps < self.validations
