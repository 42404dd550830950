"""What the recipes that learn from crops in our own loop share."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt

from petseg.errors import InputError
from petseg.evaluation.evaluate import evaluate
from petseg.inference.around import predict_around
from petseg.inference.engine import Engine
from petseg.io.cases import Case
from petseg.models.card import Card
from petseg.models.model import Model
from petseg.networks.build import build_network, load_weights, weights_of
from petseg.training.augmentation import Augmentation
from petseg.training.crop_fitting import LossName, held_out_dsc, loss_of
from petseg.training.crops import Crops, store_case
from petseg.training.cross_validation import CrossValidatedRecipe, Fold
from petseg.training.loop import fit, prefetched
from petseg.training.outlined import Outlined, for_each
from petseg.training.recipe import Run
from petseg.training.schedule import Schedule
from petseg.volume import Volume

_VALIDATION_CROPS = 32


class CropRecipe(CrossValidatedRecipe):
    schedule: Schedule
    batch_size: PositiveInt
    loss: LossName = "dice"
    augmentation: Augmentation = Augmentation()
    score_on: Literal["scan", "lesions"] = "scan"
    """`lesions` scores the outline alone, in windows centred on the true lesions."""
    kernel_dtype: Literal["float32", "float16"] = "float32"

    @abstractmethod
    def card(self, run: Run) -> Card: ...

    def truths(self, case: Outlined) -> list[Volume]:
        """One for each head."""
        return [case.truth]

    def lesions(self, case: Outlined) -> Volume:
        """The lesions that crops are centred on."""
        return case.truth

    def needs_ct(self, run: Run) -> bool:
        return self.card(run).needs_ct

    def check(self, run: Run) -> None:
        card = self.card(run)
        self.refuse_unfit_start(run, card.network, [channel.source for channel in card.channels])

    def prepare(self, folds: Sequence[Fold], run: Run) -> None:
        card = self.card(run)

        def store(case: Case) -> None:
            outlined = Outlined.read(case)
            truths = self.truths(outlined)[: len(card.heads)]
            store_case(outlined.study, truths, self.lesions(outlined), card, _stored(case, run))

        for_each(store, [case for case in folds[0].cases if not _stored(case, run).exists()])
        for fold in folds:
            if not self._crops(fold.training, card, run).with_lesions:
                raise InputError(
                    f"No training case of fold {fold.name} has a lesion that {self.name} learns from. "
                    "Add such cases to the data, and train in a new folder."
                )

    def _crops(self, cases: Sequence[Case], card: Card, run: Run) -> Crops:
        return Crops([_stored(case, run) for case in cases], card, self.augmentation)

    def fit(self, fold: Fold, run: Run) -> None:
        card = self.card(run).model_copy(
            update={**self.credits(fold, run), "folds": (fold.name,), "scores": ""}
        )
        crops, held_out = self._crops(fold.training, card, run), self._crops(fold.held_out, card, run)
        network, seed = self.network_for(card, fold, run), (self.seed, fold.number)
        fit(
            network,
            partial(
                prefetched, lambda step: crops.batch(self.batch_size, np.random.default_rng([*seed, step]))
            ),
            partial(loss_of, heads=card.heads, name=self.loss),
            self.schedule,
            fold.folder,
            partial(held_out_dsc, batches=held_out.centred(_VALIDATION_CROPS, self.batch_size), card=card),
            run.device,
            run.progress,
        )
        weights = {
            name: values.astype(self.kernel_dtype) if values.ndim > 1 else values
            for name, values in weights_of(network).items()
        }
        Model.write(fold.model_folder, card, [weights])

    def network_for(self, card: Card, fold: Fold, run: Run) -> torch.nn.Module:
        torch.manual_seed(self.seed + fold.number)
        network = build_network(card.network, len(card.channels), card.logits)
        if run.start:
            load_weights(network, fold.weights_from(run.start))
        return network

    def score(self, engine: Engine, case: Outlined) -> dict[str, float]:
        """On the PET's grid, where the masks lie."""
        if self.score_on == "lesions":
            masks = predict_around(engine, case.study, self.lesions(case)).masks
        else:
            masks = engine.predict(case.study).masks
        scores: dict[str, float] = {}
        for prefix, mask, truth in zip(("", "ct_"), masks, self.truths(case), strict=False):
            on_pet = mask.with_array(truth.resampled_to(mask.grid, outside=0).array >= 0.5)
            scores |= {prefix + name: value for name, value in evaluate(mask, on_pet).metrics().items()}
        return scores


def _stored(case: Case, run: Run) -> Path:
    return run.folder / "prepared" / case.name
