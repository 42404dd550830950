"""The family `nnunet`: Ye et al.'s networks and settings, on nnunetv2."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from petseg.errors import require_extra
from petseg.models.card import Millimetres
from petseg.networks.specs import UNETR_PATCH, Count, Triple, UnetrSize, UnetrSpec, UNetSpec
from petseg.training.cross_validation import CrossValidatedRecipe, Fold
from petseg.training.recipe import Run

SOURCES = ("pet", "ct")
VOXEL_ORDER = "LAS"  # autoPET's, which nnU-Net's own predictor would meet


class NnUNetRecipe(CrossValidatedRecipe):
    features: Annotated[tuple[Count, ...], Field(min_length=2, max_length=10)]
    unetr: UnetrSize | None = None
    """Train a UNETR in the U-Net's place."""
    spacing_mm: tuple[Millimetres, Millimetres, Millimetres]
    window: Triple
    batch_size: PositiveInt
    epochs: PositiveInt
    steps_per_epoch: PositiveInt
    learning_rate: PositiveFloat
    momentum: float = Field(gt=0, lt=1)
    weight_decay: NonNegativeFloat
    rotation_deg: float = Field(ge=0, le=180)
    brightness_sigma: NonNegativeFloat

    @property
    def network(self) -> UNetSpec | UnetrSpec:
        if self.unetr:
            return UnetrSpec(window=self.window, **dict(self.unetr))
        return UNetSpec.vanilla(*self.features)

    @model_validator(mode="after")
    def _window_fits(self) -> Self:
        multiple = UNETR_PATCH if self.unetr else self.network.window_multiple[0]
        if any(side % multiple for side in self.window):
            raise ValueError(f"the sides of window must be multiples of {multiple}")
        if not self.unetr and max(self.window) == multiple:
            raise ValueError("instance norm needs a larger window")
        return self

    def needs_ct(self, run: Run) -> bool:
        return True

    def check(self, run: Run) -> None:
        require_extra("nnunetv2", "nnunet")
        if self.unetr:
            require_extra("monai", "monai")
        self.refuse_unfit_start(run, self.network, SOURCES)

    def prepare(self, folds: Sequence[Fold], run: Run) -> None:
        from petseg.training.nnunet.preprocessing import preprocess

        preprocess(self, folds[0].cases, run.folder)

    def fit(self, fold: Fold, run: Run) -> None:
        from petseg.training.nnunet.export import export
        from petseg.training.nnunet.trainer import train_fold

        export(train_fold(self, fold, run), fold, self.network, self.credits(fold, run))
