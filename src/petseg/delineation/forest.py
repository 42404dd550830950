"""Pfaehler et al. 2021: a random forest judges each voxel's texture in three views, which then vote."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from petseg.delineation.learned import shipped
from petseg.delineation.patch import Patch
from petseg.delineation.site import Outline, Site
from petseg.delineation.textures import textures
from petseg.delineation.thresholds import first_guess
from petseg.grid import Array
from petseg.models.card import Credits
from petseg.models.model import CARD_FILE

VOXEL_MM = 4.0
_LEAST_SUMMED_PROBABILITY = 1.8
_MARGIN_MM = 20.0
_MOST_VOXELS = 60_000


class ForestCard(Credits):
    features: dict[str, tuple[str, ...]]
    """For each fold, the textures that its trees ask about."""


def outline(site: Site, folder: Path | None = None, folds: tuple[str, ...] = ("all",)) -> Outline:
    folder, (fold,) = folder or shipped("forest"), folds
    names = ForestCard.model_validate_json((folder / CARD_FILE).read_bytes()).features[fold]
    trees = load_file(trees_path(folder, fold))
    patch = Patch.around(site, first_guess(site), _MARGIN_MM, _MOST_VOXELS, VOXEL_MM)
    summed = np.sum([probabilities(trees, textures(patch.suv, view, names)) for view in range(3)], axis=0)
    return Outline(patch.lesion_in(summed.reshape(patch.grid.shape) > _LEAST_SUMMED_PROBABILITY))


def trees_path(folder: Path, fold: str) -> Path:
    return folder / f"fold_{fold}.safetensors"


def probabilities(trees: Mapping[str, Array], samples: Array) -> Array:
    """The trees are complete, and stored like heaps: node n has the children 2n + 1 and 2n + 2."""
    inner_nodes = trees["thresholds"].shape[1]
    row_starts, values = np.arange(len(samples)) * samples.shape[1], samples.ravel()
    total = np.zeros(len(samples))
    for features, thresholds, leaves in zip(
        trees["features"], trees["thresholds"], trees["leaves"], strict=True
    ):
        nodes = np.zeros(len(samples), np.intp)
        for _ in range(inner_nodes.bit_length()):
            nodes = 2 * nodes + 1 + (values[row_starts + features[nodes]] > thresholds[nodes])
        total += leaves[nodes - inner_nodes]
    return total / len(trees["leaves"])
