"""nnU-Net v1's `Generic_UNet` is v2's `PlainConvUNet` under other names, but for the decoder's kernels."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from petseg.errors import InputError
from petseg.grid import Array, Shape
from petseg.models.nnunet.weights import StateDict, has_batch_norm, renamed

_BLOCK = re.compile(r"(conv_blocks_\w+\.\d+)\.(?:(\d+)\.)?blocks\.(\d+)\.(.+)")
_NAMES = {
    r"^conv_blocks_context\.(\d+)\.": r"encoder.stages.\1.0.",
    r"^conv_blocks_localization\.": "decoder.stages.",
    r"^tu\.": "decoder.transpconvs.",
    r"^seg_outputs\.": "decoder.seg_layers.",
    r"\.instnorm\.": ".norm.",
}


def under_v2_names(tensors: StateDict) -> StateDict:
    """v1 splits some stages into two stacks of blocks; here a stage's blocks are counted through."""
    blocks = {name: match for name in tensors if (match := _BLOCK.fullmatch(name))}
    positions = {name: (int(match[2] or 0), int(match[3])) for name, match in blocks.items()}
    by_stage = defaultdict(set)
    for name, match in blocks.items():
        by_stage[match[1]].add(positions[name])
    counted = {
        name: f"{match[1]}.convs.{sorted(by_stage[match[1]]).index(positions[name])}.{match[4]}"
        for name, match in blocks.items()
    }
    return {renamed(counted.get(name, name), _NAMES): tensor for name, tensor in tensors.items()}


def unet_keys(tensors: StateDict) -> dict[str, Any]:
    """The `UNetSpec` that these weights fill. An upsampling's kernel is the stride that it undoes."""
    upsamplings = _filters(tensors, r"decoder\.transpconvs\.\d+")
    levels = range(len(upsamplings))
    encoder = [_filters(tensors, rf"encoder\.stages\.{stage}\..+\.conv") for stage in range(len(levels) + 1)]
    decoder = [_filters(tensors, rf"decoder\.stages\.{level}\..+\.conv") for level in levels]
    if not levels or not all(encoder + decoder):
        raise InputError(
            "Its weights are not those of a whole 3D Generic_UNet with transposed convolutions. "
            "Run this model with nnU-Net itself."
        )
    stages = [down + up for down, up in zip(encoder, [*reversed(decoder), []], strict=True)]
    return {
        "kind": "unet",
        "features": [filters[0][0] for filters in encoder],
        "kernels": [np.max(filters, axis=0)[2:].tolist() for filters in stages],
        "strides": [(1, 1, 1), *(shape[2:] for shape in reversed(upsamplings))],
        "encoder_blocks": list(map(len, encoder)),
        "decoder_blocks": list(map(len, decoder)),
        "norm": "batch" if has_batch_norm(tensors) else "instance",
        "upsampling_bias": False,
    }


def widened(weights: Mapping[str, Array], shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """Pad kernels with zeros to their stage's widest: v1's decoder takes its own from the next coarser."""
    padded = dict(weights)
    for name, shape in shapes.items():
        if name.endswith(".conv.weight") and name in weights and weights[name].ndim == 5:
            margins = np.maximum(np.subtract(shape, weights[name].shape), 0) // 2 * (0, 0, 1, 1, 1)
            padded[name] = np.pad(weights[name], np.stack([margins, margins], axis=1))
    return padded


def _filters(tensors: StateDict, layer: str) -> list[Shape]:
    shapes = (tensor.shape for name, tensor in tensors.items() if re.fullmatch(rf"{layer}\.weight", name))
    return [shape for shape in shapes if len(shape) == 5]
