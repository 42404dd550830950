"""The main job: a study goes in, and a lesion mask comes out."""

from dataclasses import dataclass
from os import PathLike
from time import monotonic
from typing import Any, TypeAlias

from petseg import __version__
from petseg.delineation.methods import find_method
from petseg.inference.around import predict_around
from petseg.inference.engine import Engine
from petseg.inference.settings import Settings
from petseg.models.model import Model
from petseg.models.store import DEFAULT_MODEL, find_model
from petseg.progress import Progress, silent
from petseg.study import Study, require_study
from petseg.volume import Volume

ModelLike: TypeAlias = str | PathLike[str] | Model
_FINDERS_SHARE = 0.7
"""Of a time budget, where a second model outlines what the first has found."""


@dataclass(frozen=True)
class Segmentation:
    mask: Volume
    ct_mask: Volume | None
    """The lesions as CT shows them, from a model that draws both. It too lies on the PET's grid."""
    record: dict[str, Any]
    """What produced the mask."""


class Segmenter:
    """A model loaded once, for many studies.

    `refine` names a delineation method that redraws each lesion. With `around`, that other model finds the
    lesions and this one outlines them. `remember` is for further clicks on one scan.
    """

    def __init__(
        self,
        model: ModelLike = DEFAULT_MODEL,
        settings: Settings = Settings(),
        refine: str | None = None,
        *,
        around: ModelLike | None = None,
        remember: bool = False,
    ) -> None:
        self.model, self.settings, self.refine = find_model(model), settings, refine
        check_choices(self.model, settings, refine)
        self._engine = Engine(self.model, settings, remember=remember and around is None)
        self._finder = None
        if around is not None:
            budget_s = settings.time_budget_s and _FINDERS_SHARE * settings.time_budget_s
            self._finder = Engine(
                find_model(around),
                Settings(settings.exact, device=settings.device, time_budget_s=budget_s),
                remember=remember,
            )

    @property
    def takes_clicks(self) -> bool:
        """Whether a network reads the clicks. If none does, they edit its mask."""
        return (self._finder or self._engine).card.takes_clicks

    def run(self, study: Study, progress: Progress = silent, started: float | None = None) -> Segmentation:
        """`started` is the `time.monotonic()` from which a time budget counts."""
        require_study(study)
        began = monotonic()
        started = began if started is None else started
        prediction = (self._finder or self._engine).predict(study, progress, started)
        record = {"model": self.model.card.name, "version": __version__} | prediction.record
        if self._finder:
            prediction = predict_around(self._engine, study, prediction.masks[0], progress, started)
            record |= {"around": self._finder.card.name}
        mask, *ct_masks = prediction.masks
        if self.refine:
            from petseg.delineation.refine import refine

            mask = refine(study, mask, self.refine)
            record |= {"refine": self.refine}
        if study.clicks and not self.takes_clicks:
            from petseg.delineation.corrections import apply_clicks

            mask = apply_clicks(study, mask)
        return Segmentation(
            mask, next(iter(ct_masks), None), record | {"seconds": round(monotonic() - began, 2)}
        )


def check_choices(model: Model, settings: Settings, refine: str | None) -> None:
    """Refuse now what would fail on every study, and some of it only after the network has run."""
    settings.applied_to(model.card)
    if refine is not None:
        find_method(refine)


def segment(
    study: Study,
    model: ModelLike = DEFAULT_MODEL,
    *,
    refine: str | None = None,
    around: ModelLike | None = None,
    **settings: Any,
) -> Volume:
    """The lesions as a uint8 mask on the PET's grid. `settings` are the fields of `Settings`."""
    started = monotonic()
    return Segmenter(model, Settings(**settings), refine, around=around).run(study, started=started).mask
