"""Zhong et al.'s DFCN-CoSeg: a U-Net for each image, whose decoders read every encoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_FIRST_STD = 0.01


class CoSeg(nn.Module):
    """Two logits for each input channel. With one channel it is the U-Net that the paper compares with."""

    def __init__(self, features: tuple[int, ...], branches: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(_Encoder(features) for _ in range(branches))
        self.fusion = _block(branches * features[-1], features[-1], 1) if branches > 1 else nn.Identity()
        self.decoders = nn.ModuleList(_Decoder(features, branches) for _ in range(branches))
        for kernel in (parameter for parameter in self.parameters() if parameter.ndim == 5):
            nn.init.trunc_normal_(kernel, std=_FIRST_STD, a=-2 * _FIRST_STD, b=2 * _FIRST_STD)

    def forward(self, images: Tensor) -> Tensor:
        encoded = [encode(image) for encode, image in zip(self.encoders, images.split(1, 1), strict=True)]
        *skips, deepest = (torch.cat(stage, 1) for stage in zip(*encoded, strict=True))
        fused = self.fusion(deepest)
        return torch.cat([decode(fused, skips) for decode in self.decoders], 1)


class _Encoder(nn.Module):
    def __init__(self, features: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = nn.Conv3d(1, features[0], 3, padding=1)
        self.stages = nn.ModuleList(
            _block(fine, coarse, 3).append(nn.MaxPool3d(2)) for fine, coarse in pairwise(features)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [self.stem(image).contiguous(memory_format=torch.channels_last_3d)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps


class _Decoder(nn.Module):
    def __init__(self, features: tuple[int, ...], branches: int) -> None:
        super().__init__()
        steps = list(pairwise(reversed(features)))
        self.upsamplings = nn.ModuleList(
            nn.ConvTranspose3d(coarse, coarse, 4, stride=2, padding=1, bias=False) for coarse, _ in steps
        )
        self.stages = nn.ModuleList(_block(coarse + branches * fine, fine, 3) for coarse, fine in steps)
        self.head = nn.Conv3d(features[0], 2, 1)

    def forward(self, maps: Tensor, skips: list[Tensor]) -> Tensor:
        for upsample, stage, skip in zip(self.upsamplings, self.stages, reversed(skips), strict=True):
            maps = stage(torch.cat([upsample(maps), skip], 1))
        return self.head(maps)


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, padding=kernel // 2)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))
