"""The trained models of the learned methods, each loaded once."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from petseg.folders import bundled_folder
from petseg.grid import Array
from petseg.models.card import Card
from petseg.models.model import Model

if TYPE_CHECKING:
    from petseg.inference.backend import Backend


@dataclass(frozen=True)
class LoadedNetwork:
    card: Card
    fold: str
    backend: "Backend"

    def margins(self, windows: Array) -> Array:
        return self.backend.margins(windows, self.fold)


@cache
def network_of(name: str, fold: str) -> LoadedNetwork:
    """These networks need a lesion in their middle, so they lie apart from those that `segment` offers."""
    from petseg.inference.backend import open_backend

    model = Model.read(bundled_folder("weights") / "delineation" / name)
    return LoadedNetwork(model.card, fold, open_backend(model, (fold,), model.card.window, "cpu"))
