"""One examination: a PET in SUV, and what came with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from petseg.errors import InputError
from petseg.grid import Grid
from petseg.volume import Volume

AIR_HU = -1000.0

VoxelIndex = tuple[int, int, int]
"""(x, y, z) on the PET's grid, as SimpleITK, viewers and the platform count."""


@dataclass(frozen=True)
class Clicks:
    tumor: tuple[VoxelIndex, ...] = ()
    background: tuple[VoxelIndex, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.tumor or self.background)


@dataclass(frozen=True)
class Body:
    """What lean-body-mass SUV needs to know of the patient."""

    weight_kg: float | None = None
    height_cm: float | None = None
    sex: Literal["M", "F", "O"] | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """Made by `petseg.load`, which checks the images. The CT keeps its own grid."""

    pet: Volume
    ct: Volume | None = None
    clicks: Clicks = Clicks()
    body: Body = Body()
    suv_inputs: Mapping[str, str] = field(default_factory=dict)
    """How the SUV was reached, for the report. Nothing in it identifies the patient."""

    def ct_on(self, grid: Grid) -> Volume | None:
        """The CT on a grid, with air where it does not reach."""
        return self.ct and self.ct.resampled_to(grid, outside=AIR_HU)


def require_study(study: object) -> None:
    if not isinstance(study, Study):
        raise InputError(f"A {type(study).__name__} is not a study. Make one with `petseg.load(pet, ct)`.")
