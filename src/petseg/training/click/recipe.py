"""The click network's recipe family: one trunk on generated scenes, then a short fine-tune for each fold."""

import shutil
from collections.abc import Sequence

import torch
from torch import Tensor

from petseg.delineation.learned import HELD_OUT_FILE
from petseg.delineation.look import CHANNELS, FIRST_VOXEL_MM, SIDE
from petseg.delineation.methods import Method
from petseg.io.outputs import atomically
from petseg.models.card import Card, Head
from petseg.models.model import Model, Weights
from petseg.networks.build import build_network, load_weights, weights_of
from petseg.networks.specs import UNetSpec
from petseg.training.click.batches import Batches
from petseg.training.click.scenes import Scene
from petseg.training.loop import fit
from petseg.training.recipe import Run
from petseg.training.schedule import Schedule
from petseg.training.tumours import TumourRecipe

_FIRST_LOGIT = -3.0
"""Most of a window is background."""


class ClickRecipe(TumourRecipe):
    network: UNetSpec
    trunk: Schedule
    fine_tune: Schedule

    def train(self, run: Run) -> Model:
        tumours, card = self.read_tumours(run), self._card()
        trunk = self._fit(run, "trunk", self.trunk, [], None)
        folds = [
            self._fit(run, f"fold_{fold}", self.fine_tune, tumours.seen_by(fold), trunk)
            for fold in card.folds
        ]
        with atomically(run.model_folder) as draft:
            Model.write(draft, card, folds)
            shutil.copy(run.folder / HELD_OUT_FILE, draft)
            methods = {fold: Method("click", {"folder": draft, "folds": (fold,)}) for fold in card.folds}
            Model(card.model_copy(update={"scores": tumours.scores(methods)}), draft).write_card()
        return Model.read(run.model_folder)

    def _card(self) -> Card:
        return Card(
            **self.model_dump(include={"name", "description", "trained_on", "licence"}),
            channels=CHANNELS,
            voxel_order="LPS",
            spacing_mm=(FIRST_VOXEL_MM, FIRST_VOXEL_MM, FIRST_VOXEL_MM),
            network=self.network,
            logits=1,
            head=Head(lesion=0, rivals=()),
            folds=tuple(map(str, range(self.folds))),
            window=(SIDE, SIDE, SIDE),
        )

    def _fit(
        self, run: Run, stage: str, schedule: Schedule, real: Sequence[Scene], start: Weights | None
    ) -> Weights:
        torch.manual_seed(self.seed)
        network = build_network(self.network, len(CHANNELS), logits=1)
        if start:
            load_weights(network, start)
        else:
            torch.nn.init.constant_(list(network.parameters())[-1], _FIRST_LOGIT)
        batches = Batches(real, [self.seed, *stage.encode()] if real else [self.seed])
        fit(network, batches, _loss, schedule, run.folder / stage, device=run.device, progress=run.progress)
        return weights_of(network)


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, and each window's own Dice, so that a small lesion counts as much as a large one."""
    chance, axes = logits.sigmoid(), (1, 2, 3, 4)
    dice = (2 * (chance * truth).sum(axes) + 1) / ((chance.square() + truth.square()).sum(axes) + 1)
    return 2 * torch.nn.functional.binary_cross_entropy_with_logits(logits, truth) + 1 - dice.mean()
