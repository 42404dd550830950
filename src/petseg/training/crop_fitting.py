"""The losses and the held-out score of a card's heads."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from petseg.grid import Array
from petseg.models.card import Card, Head

LossName = Literal["dice", "cross-entropy", "dice+cross-entropy"]
_SPACE = (2, 3, 4)
_VOXELS = (0, *_SPACE)


def loss_of(logits: Tensor, truths: Tensor, heads: Sequence[Head], name: LossName) -> Tensor:
    """Summed over the heads. Dice pools the batch, so that a crop without a lesion has a loss too."""
    odds = _log_odds(logits, heads)
    losses = []
    if "dice" in name:
        shares = odds.sigmoid()
        losses.append(1 - (2 * (shares * truths).sum(_VOXELS) + 1) / ((shares + truths).sum(_VOXELS) + 1))
    if "cross-entropy" in name:
        entropy = nn.functional.binary_cross_entropy_with_logits(odds, truths, reduction="none")
        losses.append(entropy.mean(_VOXELS))
    return torch.stack(losses).sum()


def held_out_dsc(network: nn.Module, batches: Sequence[tuple[Array, Array]], card: Card) -> dict[str, float]:
    device = next(network.parameters()).device
    scores = []
    for inputs, truths in batches:
        drawn = _log_odds(network(torch.from_numpy(inputs).to(device)), card.heads).cpu().numpy() > 0
        true = truths > 0.5
        scores += list(2 * (drawn & true).sum(_SPACE) / np.maximum(drawn.sum(_SPACE) + true.sum(_SPACE), 1))
    return dict(zip(("dsc", "ct_dsc"), np.mean(scores, axis=0), strict=False)) if scores else {}


def keep_batch_statistics(network: nn.Module) -> None:
    """A few crops, most of them on lesions, would spoil the statistics of a model that saw whole bodies."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm3d):
            norm.register_forward_pre_hook(_stop_training)


def _stop_training(module: nn.Module, inputs: object) -> None:
    module.eval()


def _log_odds(logits: Tensor, heads: Sequence[Head]) -> Tensor:
    return torch.stack(
        [
            logits[:, head.lesion] - (logits[:, list(head.rivals)].logsumexp(1) if head.rivals else 0)
            for head in heads
        ],
        dim=1,
    )
