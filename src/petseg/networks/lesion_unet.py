"""Pfaehler et al.'s U-Net, which outlines the lesion in the middle of a small box."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from petseg.networks.specs import LesionUNetSpec


class LesionUNet(nn.Module):
    def __init__(self, spec: LesionUNetSpec, channels: int, logits: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            _block(inputs, outputs, spec.kernel) for inputs, outputs in pairwise((channels, *spec.features))
        )
        steps = list(pairwise(reversed(spec.features)))
        self.upsamplings = nn.ModuleList(nn.ConvTranspose3d(coarse, fine, 2, 2) for coarse, fine in steps)
        self.decoder = nn.ModuleList(_block(2 * fine, fine, spec.kernel) for _, fine in steps)
        self.pool = nn.MaxPool3d(2)
        self.dropout = nn.Dropout(spec.dropout)
        self.head = nn.Conv3d(spec.features[0], logits, 1)

    def forward(self, maps: Tensor) -> Tensor:
        *descending, deepest = self.encoder
        skips = []
        for block in descending:
            skips.append(block(maps))
            maps = self.dropout(self.pool(skips[-1]))
        maps = deepest(maps)
        for upsample, block in zip(self.upsamplings, self.decoder, strict=True):
            maps = block(torch.cat([self.dropout(upsample(maps)), skips.pop()], 1))
        return self.head(maps)


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    block = nn.Sequential()
    for width in (inputs, outputs):
        convolution = nn.Conv3d(width, outputs, kernel, padding=kernel // 2, bias=False)
        block.extend([convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)])
    return block
