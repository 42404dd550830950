"""The papers' networks, run in a window centred on the lesion: Zhong's CoSeg, and Pfaehler's U-Nets."""

from functools import cache
from pathlib import Path
from threading import Lock

from petseg.delineation.site import Outline, Site, placed, trimmed
from petseg.inference.around import predict_around
from petseg.inference.engine import Engine
from petseg.inference.settings import Settings
from petseg.models.model import Model
from petseg.study import Study
from petseg.volume import Volume

_ROOM_MM = 100.0
_one_at_a_time = Lock()


def outline_around(site: Site, guess: Volume, folder: Path, folds: tuple[str, ...]) -> Outline:
    """What a model draws around a first guess at the lesion."""
    near = site.around(guess, _ROOM_MM)
    with _one_at_a_time:
        engine = _engine(folder, folds)
        prediction = predict_around(engine, Study(near, site.study.ct), placed(guess, near.grid))
    return Outline(*(trimmed(mask.with_array(mask.array > 0)) for mask in prediction.masks))


@cache
def _engine(folder: Path, folds: tuple[str, ...]) -> Engine:
    return Engine(Model.read(folder), Settings(folds=folds or None))
