"""The recipe family of Pfaehler's textural-feature forest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveInt
from safetensors.numpy import save

from petseg.delineation.forest import VOXEL_MM, ForestCard, trees_path
from petseg.delineation.methods import Method
from petseg.delineation.patch import Patch
from petseg.delineation.site import Site, highest, placed, trimmed
from petseg.delineation.textures import FEATURES, textures
from petseg.errors import require_extra
from petseg.grid import Array
from petseg.io.cases import find_cases
from petseg.io.outputs import atomically, write_text
from petseg.models.model import CARD_FILE
from petseg.training.closeups.scene import Scene
from petseg.training.cross_validation import FOLDS_FILE
from petseg.training.folds import held_out_cases, patients_of, without
from petseg.training.outlined import Outlined, faults_in, refuse
from petseg.training.recipe import Recipe, Run
from petseg.training.train import record_once
from petseg.training.tumours import clicked_scores, largest_lesion

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

_MARGIN_MM = 8.0
_MOST_VOXELS = 200_000


@dataclass(frozen=True)
class Forest:
    card: ForestCard
    folder: Path


class ForestRecipe(Recipe):
    exclude: tuple[str, ...] = ()
    folds: int = Field(4, ge=2, le=10)
    trees: PositiveInt = 100
    depth: int = Field(7, ge=1, le=12)
    kept_features: int = Field(10, ge=1, le=len(FEATURES))
    voxels_a_view: PositiveInt = 100
    """Drawn from each lesion's box."""

    def train(self, run: Run) -> Any:
        """One forest on all the cases, and one for each fold to score the recipe by."""
        require_extra("sklearn", "forest")
        run.refuse_start_and_fold(self)
        scenes, held_out = self._tumours(run)
        rng = np.random.default_rng(self.seed)
        samples = {name: self._samples(scene, rng) for name, scene in scenes.items()}
        folds = {str(number): names for number, names in enumerate(held_out)}
        folds["all"], features = [], {}
        with atomically(run.model_folder) as draft:
            draft.mkdir()
            for done, (fold, unseen) in enumerate(folds.items(), start=1):
                features[fold], trees = self._grow([samples[name] for name in scenes if name not in unseen])
                trees_path(draft, fold).write_bytes(save(trees))
                run.progress(done, len(folds))
            facts = self.model_dump(include={"name", "description", "trained_on", "licence"})
            _write_card(ForestCard(**facts, features=features), draft)
            dscs = [
                clicked_scores(scenes[name], Method("forest", {"folder": draft, "folds": (fold,)}))["dsc"]
                for fold, unseen in folds.items()
                for name in unseen
            ]
            scores = f"Cross-validated on {len(dscs)} cases: DSC {np.mean(dscs):.3f}."
            _write_card(card := ForestCard(**facts, features=features, scores=scores), draft)
        return Forest(card, run.model_folder)

    def _tumours(self, run: Run) -> tuple[dict[str, Scene], list[list[str]]]:
        cases = without(find_cases(run.data, skip=run.folder), self.exclude)
        refuse(faults_in(cases, with_ct=False), run.data)
        scenes = {case.name: scene for case in cases if (scene := largest_lesion(Outlined.read(case)))}
        patients = patients_of([case for case in cases if case.name in scenes], None)
        held_out = held_out_cases(patients, self.folds, self.seed)
        if not all(held_out):
            refuse([f"There are fewer patients with a tumour than the {self.folds} folds."], run.data)
        record_once(run.folder / FOLDS_FILE, {"format": 1, "held_out": held_out}, "other cases")
        return scenes, held_out

    def _samples(self, scene: Scene, rng: Generator) -> Array:
        """Rows of every feature, and last the label."""
        site = Site(scene.study, highest(scene.study.pet.array, scene.truth.array))
        patch = Patch.around(site, trimmed(scene.truth), _MARGIN_MM, _MOST_VOXELS, VOXEL_MM)
        labels = placed(scene.truth, patch.grid).array.ravel()
        views = (np.column_stack([textures(patch.suv, view, list(FEATURES)), labels]) for view in range(3))
        return np.concatenate([rng.choice(rows, self.voxels_a_view) for rows in views])

    def _grow(self, samples: Sequence[Array]) -> tuple[tuple[str, ...], dict[str, Array]]:
        """One forest ranks the features, and a second is grown on the most important."""
        from sklearn.ensemble import RandomForestClassifier

        rows = np.concatenate(samples)
        forest = RandomForestClassifier(self.trees, max_depth=self.depth, random_state=self.seed)
        kept = np.argsort(-forest.fit(rows[:, :-1], rows[:, -1]).feature_importances_)[: self.kept_features]
        names = tuple(list(FEATURES)[index] for index in kept)
        return names, as_arrays(forest.fit(rows[:, kept], rows[:, -1]))


def as_arrays(forest: "RandomForestClassifier") -> dict[str, Array]:
    """scikit-learn's trees as complete ones: a leaf above the last level stands for all that lie under it."""
    features, thresholds, leaves = [], [], []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        levels = [np.zeros(1, int)]
        for _ in range(forest.max_depth):
            children = np.column_stack([tree.children_left[levels[-1]], tree.children_right[levels[-1]]])
            levels.append(np.where(children < 0, levels[-1][:, None], children).ravel())
        inner = np.concatenate(levels[:-1])
        features.append(np.maximum(tree.feature[inner], 0))
        thresholds.append(tree.threshold[inner])
        leaves.append(tree.value[levels[-1], 0, 1])
    return {
        "features": np.array(features, np.uint8),
        "thresholds": np.array(thresholds, np.float32),
        "leaves": np.array(leaves, np.float32),
    }


def _write_card(card: ForestCard, folder: Path) -> None:
    write_text(folder / CARD_FILE, card.model_dump_json(indent=2) + "\n")
