"""From a checkpoint's tensors to exactly those that the card's network needs."""

import re
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import AfterValidator, Field

from petseg.errors import InputError
from petseg.models.card import Card
from petseg.models.model import Weights
from petseg.networks.build import build_network, named_tensors, needed_weights, weights_of

_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")
_ON_THE_PATH = re.compile(r"encoder\.|decoder\.(encoder|stages|transpconvs)\.")
_SIDE_OUTPUT = re.compile(r"head|seg_|organ|aux|extra|cls|classif|decoder\w|\wdecoder", re.IGNORECASE)


def _unwrapped(entries: dict[str, Any]) -> dict[str, Any]:
    """The tensors, without the prefixes that DistributedDataParallel and torch.compile add."""
    return {
        _WRAPPERS.sub("", name): value.detach().float()
        for name, value in entries.items()
        if isinstance(value, torch.Tensor) and value.is_floating_point()
    }


StateDict = Annotated[dict[str, Any], Field(min_length=1), AfterValidator(_unwrapped)]


def has_batch_norm(tensors: StateDict) -> bool:
    """A trainer can swap the norm without telling the plans."""
    return any(name.endswith("running_mean") and _ON_THE_PATH.match(name) for name in tensors)


def fitted(tensors: StateDict, card: Card, *, without_bias: re.Pattern[str] | None = None) -> Weights:
    """Drops side outputs. `without_bias` matches the names of biases that the trained network never had."""
    with torch.device("meta"):
        network = build_network(card.network, len(card.channels), card.logits)
    zeros = {
        name: torch.zeros(tensor.shape)
        for name, tensor in named_tensors(network).items()
        if without_bias and without_bias.search(name)
    }
    needed_weights(network, zeros | tensors)
    try:
        unused = network.load_state_dict(zeros | tensors, strict=False, assign=True).unexpected_keys
    except RuntimeError:
        raise InputError(
            "It holds one weight in two shapes. Use the checkpoint as nnU-Net wrote it."
        ) from None
    for name in unused:
        if _ON_THE_PATH.match(name) or not _SIDE_OUTPUT.search(name):
            raise InputError(
                f"It holds {name}, a layer that nnU-Net's U-Nets lack and that may change the mask. "
                "Run this model with the code that trained it."
            )
    weights = weights_of(network)
    if not all(np.isfinite(values).all() for values in weights.values()):
        raise InputError(
            "Its weights hold NaN or infinity: the training diverged. Use an earlier checkpoint."
        )
    return weights
