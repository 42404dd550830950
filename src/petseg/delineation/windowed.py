"""The papers' networks, run in a window centred on the lesion: Zhong's CoSeg, and Pfaehler's U-Nets."""

from functools import cache
from pathlib import Path
from threading import Lock

import numpy as np

from petseg.delineation.site import Outline, Site, placed, trimmed
from petseg.grid import Grid
from petseg.inference.around import predict_around
from petseg.inference.engine import Engine
from petseg.inference.settings import Settings
from petseg.models.model import Model
from petseg.study import Study
from petseg.volume import Volume

_ROOM_MM = 100.0
_MIRRORED_MM = 30.0
_one_at_a_time = Lock()


def outline_around(site: Site, guess: Volume, folder: Path, folds: tuple[str, ...]) -> Outline:
    """What a model draws around a first guess at the lesion."""
    near = site.around(guess, _ROOM_MM)
    found = placed(guess, near.grid)
    with _one_at_a_time:
        engine = _engine(folder, folds)
        prediction = predict_around(
            engine, Study(_mirrored_on(near, found), site.study.ct), _mirrored_on(found, found)
        )
    return Outline(*(trimmed(mask.with_array(mask.array > 0)) for mask in prediction.masks))


def _mirrored_on(image: Volume, lesion: Volume) -> Volume:
    """Past each face of the scan that cuts the lesion, so that the networks find it in their middle."""
    widths = [
        [round(_MIRRORED_MM / mm) * int(lesion.array.take(end, axis).any()) for end in (0, -1)]
        for axis, mm in enumerate(image.grid.spacing_mm)
    ]
    array = np.pad(image.array, widths, "symmetric")
    corner_mm = image.grid.to_mm([-before for before, _ in widths])
    return Volume(array, Grid.from_steps(array.shape, image.grid.steps_mm, corner_mm), image.source)


@cache
def _engine(folder: Path, folds: tuple[str, ...]) -> Engine:
    return Engine(Model.read(folder), Settings(folds=folds or None))
