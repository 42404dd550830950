"""The U-Net while it learns from phantoms: with a second head that must name the organs."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from petseg.models.card import Card
from petseg.networks.build import build_network
from petseg.training.phantoms.tissues import Organ

_QUARTER_SCALE = -3  # the decoder stage whose voxels are `ORGAN_CELL` wide
_DICE_SMOOTHING_VOXELS = 20
_CROSS_ENTROPY_WEIGHT = 6
_MISSED_LESION_WEIGHT = 0.035
_ORGAN_WEIGHT = 0.5


class OrganAwareUNet(nn.Module):
    """Gives one row a window: each voxel's lesion margin, then each cell's organ logits."""

    def __init__(self, card: Card) -> None:
        super().__init__()
        unet: Any = build_network(card.network, len(card.channels), card.logits)
        self.unet = unet
        self.organs = nn.Conv3d(unet.decoder.stages[_QUARTER_SCALE].output_channels, len(Organ), 1)
        self.fixed_statistics = False
        with torch.no_grad():  # lesions are rare, and the first steps need not find that out
            unet.decoder.seg_layers[-1].bias[0] = 4

    def forward(self, windows: Tensor) -> Tensor:
        features: list[Tensor] = []
        stage = self.unet.decoder.stages[_QUARTER_SCALE]
        with stage.register_forward_hook(lambda _stage, _inputs, output: features.append(output)):
            logits = self.unet(windows).float()
        organs = self.organs(features[0]).float().movedim(1, -1)
        return torch.cat([logits.diff(dim=1).flatten(1), organs.flatten(1)], dim=1)

    def train(self, mode: bool = True) -> Self:
        """With `fixed_statistics`, batch norm learns as it infers: blind to the other windows."""
        return super().train(mode and not self.fixed_statistics)


def phantom_loss(output: Tensor, lesion: Tensor, core_shares: Tensor, organs: Tensor) -> Tensor:
    """Dice and cross-entropy for outlines, a price for each lesion missed, and cross-entropy for organs."""
    lesion = lesion.flatten(1)
    margins, organ_logits = output.tensor_split([lesion.shape[1]], dim=1)
    found = margins.sigmoid()
    # One minus Dice, in the squared form that is least where `found` equals a fractional truth.
    size = (found.square() + lesion.square()).sum(1) + _DICE_SMOOTHING_VOXELS
    dice_loss = ((found - lesion).square().sum(1) / size).mean()
    missed = (functional.softplus(-margins) * core_shares.flatten(1)).sum(1).mean()
    return (
        dice_loss
        + _MISSED_LESION_WEIGHT * missed
        + _CROSS_ENTROPY_WEIGHT * functional.binary_cross_entropy_with_logits(margins, lesion)
        + _ORGAN_WEIGHT * functional.cross_entropy(organ_logits.reshape(-1, len(Organ)), organs.flatten())
    )
