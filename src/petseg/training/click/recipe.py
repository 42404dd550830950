"""The click network's recipe family: one trunk on generated scenes, then a short fine-tune for each fold."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from petseg.delineation.click import network_on, outline_by
from petseg.delineation.look import CHANNELS, FIRST_VOXEL_MM, SIDE
from petseg.evaluation.evaluate import evaluate
from petseg.inference.engine import Engine
from petseg.models.card import Card, Head
from petseg.models.model import Model
from petseg.networks.build import build_network, load_weights, weights_of
from petseg.networks.specs import UNetSpec
from petseg.training.click.batches import cut, lot, on_cubes
from petseg.training.cross_validation import CrossValidatedRecipe, Fold
from petseg.training.loop import fit, training_device
from petseg.training.outlined import Outlined
from petseg.training.phantoms.real_tumours import RealTumour
from petseg.training.pool import Pool
from petseg.training.recipe import Run
from petseg.training.schedule import Schedule
from petseg.training.tumours import clicked_scores, largest_lesion

_FIRST_LOGIT = -3.0
"""Most of a window is background."""


class ClickRecipe(CrossValidatedRecipe):
    network: UNetSpec
    batch_size: PositiveInt = 8
    steps_per_lot: PositiveInt = 100
    """A lot is two new patients and some seventy scenes. It takes a core about four seconds."""
    trunk: Schedule
    fine_tune: Schedule

    def needs_ct(self, run: Run) -> bool:
        return False

    def check(self, run: Run) -> None:
        self.refuse_unfit_start(run, self.network, [channel.source for channel in CHANNELS])

    def prepare(self, folds: Sequence[Fold], run: Run) -> None:
        """The trunk sees no real tumour, so all folds can share it. A model to start from replaces it."""
        if not run.start:
            self._trunk(run)

    def fit(self, fold: Fold, run: Run) -> None:
        network = self._new_network()
        load_weights(network, fold.weights_from(run.start) if run.start else weights_of(self._trunk(run)))
        real = [on_cubes(scene) for case in fold.training if (scene := largest_lesion(Outlined.read(case)))]
        self._fit(network, real, fold.number + 1, fold.folder, run)
        texts: dict[str, Any] = self.credits(fold, run)
        card = Card(
            **texts,
            channels=CHANNELS,
            voxel_order="LPS",
            spacing_mm=(FIRST_VOXEL_MM, FIRST_VOXEL_MM, FIRST_VOXEL_MM),
            network=self.network,
            logits=1,
            head=Head(lesion=0, rivals=()),
            folds=(fold.name,),
            window=(SIDE, SIDE, SIDE),
        )
        Model.write(fold.model_folder, card, [weights_of(network.half())])

    def score(self, engine: Engine, case: Outlined) -> dict[str, float]:
        scene = largest_lesion(case)
        if scene is None:
            return evaluate(case.truth, case.truth).metrics()
        network = network_on(engine.backend, engine.card.folds)
        return clicked_scores(scene, lambda site: outline_by(site, network))

    def _trunk(self, run: Run) -> nn.Module:
        """Trained the first time, and read from its checkpoint after that."""
        network = self._new_network()
        self._fit(network, [], 0, run.folder / "trunk", run)
        return network

    def _new_network(self) -> nn.Module:
        torch.manual_seed(self.seed)
        network = build_network(self.network, len(CHANNELS), logits=1)
        *_, last_bias = network.parameters()
        nn.init.constant_(last_bias, _FIRST_LOGIT)
        return network

    def _fit(self, network: nn.Module, real: list[RealTumour], stage: int, folder: Path, run: Run) -> None:
        """Stage 0 is the trunk, and each later one a fold."""
        sizes = self.batch_size, self.steps_per_lot
        pool = Pool(partial(lot, real), cut, (self.seed, stage), *sizes, training_device(run.device))
        schedule = self.fine_tune if stage else self.trunk
        fit(network, pool, _loss, schedule, folder, device=run.device, progress=run.progress, replay=True)


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, and each window's own Dice, so that a small lesion counts as much as a large one."""
    chance, axes = logits.sigmoid(), (1, 2, 3, 4)
    dice = (2 * (chance * truth).sum(axes) + 1) / ((chance.square() + truth.square()).sum(axes) + 1)
    return 2 * torch.nn.functional.binary_cross_entropy_with_logits(logits, truth) + 1 - dice.mean()
