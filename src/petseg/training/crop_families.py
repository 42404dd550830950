"""The families that learn from crops: CoSeg, the lesion U-Nets, and adapting any model."""

from abc import abstractmethod
from math import prod
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, ValidationError, model_validator

from petseg.errors import InputError, faults_of
from petseg.inference.engine import Engine
from petseg.lesions import label_lesions
from petseg.models.card import Card, Head, Millimetres
from petseg.networks.specs import CoSegSpec, LesionUNetSpec, Triple
from petseg.training.crop_fitting import keep_batch_statistics
from petseg.training.crop_recipe import CropRecipe
from petseg.training.cross_validation import Fold
from petseg.training.outlined import Outlined
from petseg.training.recipe import Run
from petseg.volume import Volume

_COSEG_RANGES = {"pet": (0.01, 20.0), "ct": (-500.0, 200.0)}


class _NewNetworkRecipe(CropRecipe):
    spacing_mm: tuple[Millimetres, Millimetres, Millimetres]
    window: Triple

    @abstractmethod
    def card_keys(self) -> dict[str, Any]: ...

    @model_validator(mode="after")
    def _makes_a_card(self) -> Self:
        try:
            card = self._card()
        except ValidationError as error:
            raise ValueError(faults_of(error)) from None
        if self.batch_size * prod(card.window) == prod(card.network.window_multiple):
            raise ValueError("batch norm needs a larger window or batch_size")
        return self

    def card(self, run: Run) -> Card:
        return self._card()

    def _card(self) -> Card:
        shared = self.model_dump(include={"name", "network", "spacing_mm", "window"}) | self.card_keys()
        return Card(**shared, voxel_order="LPS", folds=("0",), mirror_axes=self.augmentation.flips)


class CoSegRecipe(_NewNetworkRecipe):
    network: CoSegSpec
    images: Literal["both", "pet", "ct"] = "both"

    def card_keys(self) -> dict[str, Any]:
        channels = [
            {"source": source, "clip": (low, high), "mean": "window", "std": (high - low) / 255}
            for source, (low, high) in _COSEG_RANGES.items()
            if self.images in (source, "both")
        ]
        ct_head = Head(lesion=3, rivals=(2,)) if self.images == "both" else None
        return {"channels": channels, "logits": 2 * len(channels), "ct_head": ct_head}

    def truths(self, case: Outlined) -> list[Volume]:
        return [case.ct_truth] if self.images == "ct" else [case.truth, case.ct_truth]


class LesionUNetRecipe(_NewNetworkRecipe):
    network: LesionUNetSpec
    lesion_ml: tuple[NonNegativeFloat, NonNegativeFloat]
    """It learns from lesions above the first volume and up to the second."""

    def card_keys(self) -> dict[str, Any]:
        return {"channels": [{"source": "pet", "log_knee": 1.0}]}

    def lesions(self, case: Outlined) -> Volume:
        labels, _ = label_lesions(case.truth.array)
        volumes_ml = np.bincount(labels[labels > 0], minlength=1) * case.truth.grid.voxel_ml
        wanted = (self.lesion_ml[0] < volumes_ml) & (volumes_ml <= self.lesion_ml[1])
        return case.truth.with_array(wanted.view(np.uint8)[labels])

    def score(self, engine: Engine, case: Outlined) -> dict[str, float]:
        return super().score(engine, Outlined(case.study, self.lesions(case), case.ct_truth))


class AdaptRecipe(CropRecipe):
    """The network, its inputs and its voxels are those of the model that it starts from."""

    def card(self, run: Run) -> Card:
        if run.start is None:
            raise InputError(f"The recipe {self.name} needs a model to start from. Give one with --from.")
        if run.start.card.takes_clicks:
            raise InputError(
                f"{run.start.card.name} takes clicks, which training without them would make it forget. "
                "Start from a model that reads only images."
            )
        return run.start.card

    def truths(self, case: Outlined) -> list[Volume]:
        return [case.truth, case.ct_truth]

    def network_for(self, card: Card, fold: Fold, run: Run) -> torch.nn.Module:
        network = super().network_for(card, fold, run)
        keep_batch_statistics(network)
        return network
