"""What the recipes of the learned delineation methods share: real tumours, split into folds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from petseg.delineation.delineate import outline_at
from petseg.delineation.learned import HELD_OUT_FILE
from petseg.delineation.methods import Method
from petseg.delineation.site import NoOutlineError, box_under, highest, placed, widened
from petseg.errors import InputError
from petseg.evaluation.evaluate import evaluate
from petseg.grid import bounding_box
from petseg.io.cases import Case, find_cases
from petseg.io.masks import read_mask
from petseg.lesions import label_lesions
from petseg.study import Study
from petseg.training.click.scenes import Scene
from petseg.training.folds import held_out_cases
from petseg.training.recipe import Recipe, Run
from petseg.training.train import record_once
from petseg.volume import Volume

_KEPT_MARGIN_MM = 100.0


@dataclass(frozen=True)
class Tumours:
    scenes: Mapping[str, Scene]
    held_out: Mapping[str, list[str]]
    """The cases that each fold never sees."""

    def seen_by(self, fold: str) -> list[Scene]:
        return [scene for name, scene in self.scenes.items() if name not in self.held_out.get(fold, ())]

    def scores(self, methods: Mapping[str, Method]) -> str:
        """A sentence for the card, given each fold's method."""
        dscs = [
            dsc
            for fold, names in self.held_out.items()
            for dsc in _dscs(methods[fold], (self.scenes[name] for name in names))
        ]
        return f"Mean DSC {np.mean(dscs):.3f} on {len(dscs)} left-out tumours, clicked at the hottest voxel."


class TumourRecipe(Recipe):
    exclude: tuple[str, ...] = ()
    """Cases that no fold may learn from."""
    folds: int = Field(4, ge=2, le=10)

    def read_tumours(self, run: Run) -> Tumours:
        """The largest lesion of each outlined case."""
        run.refuse_start_and_fold(self)
        cases = [case for case in find_cases(run.data) if case.truth and case.name not in self.exclude]
        scenes = {case.name: scene for case in cases if (scene := _largest_lesion(case))}
        patients = {case.name: case.patient for case in cases if case.name in scenes}
        if len(set(patients.values())) < self.folds:
            raise InputError(
                f"{run.data} holds outlined tumours of {len(set(patients.values()))} patients, too few for "
                f"{self.folds} folds. Give case folders that hold pet.nii.gz and truth.nii.gz."
            )
        folds = held_out_cases(patients, self.folds, self.seed)
        held_out = {str(fold): names for fold, names in enumerate(folds)}
        record_once(run.folder / HELD_OUT_FILE, held_out, "other cases")
        return Tumours(scenes, held_out)


def _largest_lesion(case: Case) -> Scene | None:
    assert case.truth
    study = case.load()
    labels, count = label_lesions(read_mask(case.truth, like=study.pet).array)
    if not count:
        return None
    largest = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    pet, truth = (each.turned_to("LPS") for each in (study.pet, study.pet.with_array(largest)))
    box = widened(bounding_box(truth.array) or (), _KEPT_MARGIN_MM, pet.grid)
    pet, truth, ct = pet.cropped(box), truth.cropped(box), study.ct
    ct = ct and ct.cropped(box_under(pet.grid, ct.grid))
    return Scene(Study(_copied(pet), ct and _copied(ct)), _copied(truth))


def _copied(volume: Volume) -> Volume:
    """A crop that does not keep its whole scan in memory."""
    return volume.with_array(volume.array.copy())


def _dscs(method: Method, scenes: Iterable[Scene]) -> Iterable[float]:
    for scene in scenes:
        try:
            outline = outline_at(scene.study, highest(scene.study.pet.array, scene.truth.array)[::-1], method)
            yield evaluate(placed(outline.mask, scene.truth.grid), scene.truth).dsc
        except NoOutlineError:
            yield 0.0
