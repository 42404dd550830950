"""How a run makes its masks, in a form that can be compared and sent to a worker."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from petseg import __version__
from petseg.cohort.digests import content_digest, digest
from petseg.inference.settings import Settings
from petseg.models.store import DEFAULT_MODEL, find_model, installed
from petseg.segmentation import Segmenter, check_choices


@dataclass(frozen=True)
class Method:
    model: str = DEFAULT_MODEL
    settings: Settings = Settings()
    refine: str | None = None
    around: str | None = None

    def segmenter(self) -> Segmenter:
        return Segmenter(self.model, self.settings, self.refine, around=self.around)

    @cached_property
    def digest(self) -> str:
        """Follows what the models hold, not where they lie."""
        models = [_model_digest(name) for name in (self.model, self.around) if name is not None]
        return digest(__version__, models, asdict(self.settings), self.refine)

    @cached_property
    def takes_clicks(self) -> bool:
        return find_model(self.around or self.model).card.takes_clicks

    def check(self) -> None:
        check_choices(find_model(self.model), self.settings, self.refine)

    def from_anywhere(self) -> Self:
        """The same, for a process that has another working folder."""
        return replace(self, model=_absolute(self.model), around=self.around and _absolute(self.around))


def _model_digest(name: str) -> str:
    model = find_model(name)
    return digest(model.card.model_dump_json(), content_digest(map(model.weights_path, model.card.folds)))


def _absolute(name: str) -> str:
    return name if name.lower() in installed() else str(Path(name).expanduser().absolute())
