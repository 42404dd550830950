"""MONAI's UNETR, the transformer that Ye et al. compare their U-Nets with."""

from monai.networks.nets.unetr import UNETR
from torch import Tensor

from petseg.errors import InputError
from petseg.networks.specs import UnetrSpec


class Unetr(UNETR):
    def __init__(self, spec: UnetrSpec, channels: int, logits: int) -> None:
        super().__init__(channels, logits, spec.window, spec.features, spec.hidden, spec.mlp, spec.heads)
        self._window = spec.window

    def forward(self, x_in: Tensor) -> Tensor:
        if x_in.shape[2:] != self._window:
            raise InputError(
                f"This UNETR takes only windows of {self._window} voxels. Leave the window alone."
            )
        return super().forward(x_in)
