"""How a crop is varied before the network sees it."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from petseg.grid import Array
from petseg.networks.specs import Strict

Share = Annotated[float, Field(ge=0, le=1)]


class Augmentation(Strict):
    """Each amount is the largest, and is drawn evenly. The defaults change nothing."""

    shift: tuple[Share, Share, Share] = (0, 0, 0)
    """As a share of the window's (z, y, x) sides."""
    flips: tuple[Literal[0, 1, 2], ...] = ()
    quarter_turns: bool = False
    rotation_deg: float = Field(default=0, ge=0, le=180)
    """Like the quarter turns, about the z axis."""
    scale: float = Field(default=0, ge=0, lt=1)
    stretch: float = Field(default=0, ge=0, lt=1)
    """Of each channel's values, as the network sees them."""
    noise: float = Field(default=0, ge=0)
    anywhere: Share = 0
    """The share of crops that lie anywhere in the body, and not on a lesion."""

    def turn(self, rng: np.random.Generator) -> Array:
        """The matrix that takes an offset in the crop to one in the scan, both (z, y, x) in mm."""
        degrees = (
            rng.uniform(-self.rotation_deg, self.rotation_deg) + 90 * rng.integers(4) * self.quarter_turns
        )
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        signs = [rng.choice([-1, 1]) if axis in self.flips else 1 for axis in range(3)]
        zoom = 1 + rng.uniform(-self.scale, self.scale)
        return np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) * signs * zoom

    def vary_values(self, image: Array, rng: np.random.Generator) -> None:
        image *= 1 + rng.uniform(-self.stretch, self.stretch)
        if self.noise:
            image += rng.uniform(0, self.noise) * rng.standard_normal(image.shape, np.float32)
