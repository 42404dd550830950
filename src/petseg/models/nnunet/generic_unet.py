"""nnU-Net v1's `Generic_UNet` is v2's `PlainConvUNet` under other names, but for the decoder's kernels."""

import re
from collections import defaultdict
from typing import Any

from torch.nn.functional import pad

from petseg.errors import InputError
from petseg.models.nnunet.weights import StateDict, has_batch_norm

_BLOCK = re.compile(r"conv_blocks_(context|localization)\.(\d+)\.(?:(\d+)\.)?blocks\.(\d+)\.(\w+)\.(\w+)")
_STACKS = {"context": "encoder.stages.{}.0", "localization": "decoder.stages.{}"}
_LAYERS = {"instnorm": "norm"}


def as_plain_unet(tensors: StateDict) -> tuple[dict[str, Any], StateDict]:
    """The keys of the `UNetSpec` that these weights fill, and the weights as that network names them."""
    renamed = _renamed(tensors)
    levels = range(sum(bool(re.fullmatch(r"tu\.\d+\.weight", name)) for name in tensors))
    encoder = [_convolutions(renamed, f"encoder.stages.{stage}.") for stage in range(len(levels) + 1)]
    decoder = [_convolutions(renamed, f"decoder.stages.{level}.") for level in levels]
    upsamplings = [renamed.get(f"decoder.transpconvs.{level}.weight") for level in reversed(levels)]
    if not levels or not all(encoder + decoder) or any(weight is None for weight in upsamplings):
        raise InputError(
            "Its weights are not those of a whole 3D Generic_UNet with transposed convolutions. "
            "Run this model with nnU-Net itself."
        )
    stages = [down + up for down, up in zip(encoder, [*reversed(decoder), []], strict=True)]
    kernels = [_widen_kernels(renamed, names) for names in stages]
    spec = {
        "kind": "unet",
        "features": [len(renamed[names[0]]) for names in encoder],
        "kernels": kernels,
        "strides": [(1, 1, 1), *(tuple(weight.shape[2:]) for weight in upsamplings if weight is not None)],
        "encoder_blocks": list(map(len, encoder)),
        "decoder_blocks": list(map(len, decoder)),
        "norm": "batch" if has_batch_norm(renamed) else "instance",
        "upsampling_bias": False,
    }
    return spec, renamed


def _renamed(tensors: StateDict) -> StateDict:
    """v1 splits some stages into two stacks of blocks; here a stage's blocks are counted through."""
    blocks: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
    matches = {name: match for name in tensors if (match := _BLOCK.fullmatch(name))}
    for match in matches.values():
        blocks[_stack(match)].add(_position(match))

    def new_name(name: str) -> str:
        if match := matches.get(name):
            block = sorted(blocks[_stack(match)]).index(_position(match))
            return f"{_stack(match)}.convs.{block}.{_LAYERS.get(match[5], match[5])}.{match[6]}"
        return re.sub(
            r"^tu\.", "decoder.transpconvs.", re.sub(r"^seg_outputs\.", "decoder.seg_layers.", name)
        )

    return {new_name(name): tensor for name, tensor in tensors.items()}


def _stack(block: re.Match[str]) -> str:
    return _STACKS[block[1]].format(block[2])


def _position(block: re.Match[str]) -> tuple[int, int]:
    return int(block[3] or 0), int(block[4])


def _convolutions(tensors: StateDict, stage: str) -> list[str]:
    return [
        name
        for name, tensor in tensors.items()
        if name.startswith(stage) and name.endswith(".conv.weight") and tensor.ndim == 5
    ]


def _widen_kernels(tensors: StateDict, names: list[str]) -> tuple[int, ...]:
    """Pad a stage's kernels with zeros to one size: v1's decoder takes its size from the next coarser stage."""
    widest = tuple(map(max, zip(*(tensors[name].shape[2:] for name in names), strict=True)))
    for name in names:
        margins = [(wide - side) // 2 for wide, side in zip(widest, tensors[name].shape[2:], strict=True)]
        tensors[name] = pad(tensors[name], [margin for margin in reversed(margins) for _ in range(2)])
    return widest
