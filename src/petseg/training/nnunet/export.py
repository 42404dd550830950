"""From a fold in nnU-Net's results to a model, through the importer that reads anyone's."""

from collections.abc import Mapping
from pathlib import Path

import torch

from petseg.models.card import Card
from petseg.models.model import Model
from petseg.models.nnunet import v2
from petseg.models.nnunet.convert import convert
from petseg.models.nnunet.hints import Hints
from petseg.models.nnunet.results import Results
from petseg.networks.build import build_network, named_tensors
from petseg.networks.specs import UnetrSpec, UNetSpec
from petseg.training.cross_validation import Fold
from petseg.training.nnunet.recipe import SOURCES, VOXEL_ORDER


def export(folder: Path, fold: Fold, network: UNetSpec | UnetrSpec, credits: Mapping[str, str]) -> Model:
    hints = Hints(channels=SOURCES, voxel_order=VOXEL_ORDER, folds=(fold.name,))
    if isinstance(network, UNetSpec):
        return convert(folder, fold.model_folder, hints, **credits)
    # The plans can describe only a U-Net. All else in them holds for the UNETR.
    results = Results.read(folder, hints)
    reader = v2.Reader(results, hints)
    own = {**credits, "network": network, "folds": hints.folds, "mirror": True}
    card = Card.model_validate(reader.card_keys() | own)
    with torch.device("meta"):
        tensors = named_tensors(build_network(network, len(card.channels), card.logits))
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    return Model.write(fold.model_folder, card, [reader.weights(results.first_checkpoint, shapes)])
