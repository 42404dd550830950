"""Random numbers on the training device, shaped to broadcast over a batch of (window, z, y, x)."""

import torch
from torch import Tensor
from torch.nn import functional

from petseg.grid import Shape


class Chance:
    def __init__(self, seed: int, windows: int, device: torch.device) -> None:
        self._windows, self._device = windows, device
        self._generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, low: float, high: float, shape: Shape = (1, 1, 1)) -> Tensor:
        return self._empty(shape).uniform_(low, high, generator=self._generator)

    def normal(self, spread: float = 1.0, shape: Shape = (1, 1, 1)) -> Tensor:
        return self._empty(shape).normal_(0, spread, generator=self._generator)

    def happens(self, share: float) -> Tensor:
        return self.uniform(0, 1) < share

    def field(self, shape: Shape, knots: int) -> Tensor:
        """Smooth noise, with this many independent values along each axis."""
        coarse = self.normal(1, (knots,) * 3)[:, None]
        return functional.interpolate(coarse, shape, mode="trilinear", align_corners=True)[:, 0]

    def _empty(self, shape: Shape) -> Tensor:
        return torch.empty((self._windows, *shape), device=self._device)
