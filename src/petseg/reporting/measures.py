"""What a mask measures on a PET, by lesion and by patient."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cc3d
import numpy as np

from petseg.body import lean_mass_kg
from petseg.errors import InputError
from petseg.grid import Array, Box, Grid, Vector, bounding_box, shifted
from petseg.io.loading import load
from petseg.io.masks import MaskLike, read_mask
from petseg.lesions import label_lesions
from petseg.reporting.peak import suv_peak
from petseg.reporting.spread import diameter_mm, outermost_mm
from petseg.study import Study, VoxelIndex
from petseg.volume import Volume

if TYPE_CHECKING:
    from petseg.io.loading import ImageLike

MAX_LESIONS = 20_000
_DIGITS = 4
Row = dict[str, Any]


@dataclass(frozen=True)
class Lesion:
    volume_ml: float
    suv_max: float
    suv_mean: float
    suv_peak: float
    centre_mm: Vector
    """The centroid, LPS."""
    hottest_voxel: VoxelIndex
    extent_mm: float
    """The longest side of the box around it."""

    @property
    def tlg(self) -> float:
        return self.volume_ml * self.suv_mean


@dataclass(frozen=True)
class Measures:
    lesions: tuple[Lesion, ...]
    """Largest first. Tables and reports number them from 1."""
    dmax_centroids_mm: float | None = None
    dmax_voxels_mm: float | None = None
    sul_per_suv: float | None = None
    """Lean body mass over weight, where weight, height and sex are known."""

    @property
    def tmtv_ml(self) -> float:
        return sum((lesion.volume_ml for lesion in self.lesions), 0.0)

    @property
    def tlg(self) -> float:
        return sum((lesion.tlg for lesion in self.lesions), 0.0)

    @property
    def suv_max(self) -> float | None:
        return max((lesion.suv_max for lesion in self.lesions), default=None)

    @property
    def suv_mean(self) -> float | None:
        return self.tlg / self.tmtv_ml if self.lesions else None

    @property
    def suv_peak(self) -> float | None:
        return max((lesion.suv_peak for lesion in self.lesions), default=None)

    def totals(self) -> Row:
        """The patient's row of a table."""
        spread = {"dmax_centroids_mm": self.dmax_centroids_mm, "dmax_voxels_mm": self.dmax_voxels_mm}
        burden = {"lesion_count": len(self.lesions), "tmtv_ml": self.tmtv_ml, "tlg": self.tlg}
        return _rounded(burden | self._uptake(self) | spread)

    def table(self) -> list[Row]:
        """One row for each lesion, as `pandas.DataFrame` takes them."""
        return [self._row(number, lesion) for number, lesion in enumerate(self.lesions, 1)]

    def as_dict(self) -> Row:
        return self.totals() | {"lesions": self.table()}

    def _row(self, number: int, lesion: Lesion) -> Row:
        return _rounded(
            {"lesion": number, "volume_ml": lesion.volume_ml, "tlg": lesion.tlg}
            | self._uptake(lesion)
            | {f"centre_{axis}_mm": mm for axis, mm in zip("xyz", lesion.centre_mm, strict=True)}
            | {f"hottest_{axis}": index for axis, index in zip("xyz", lesion.hottest_voxel, strict=True)}
        )

    def _uptake(self, region: "Lesion | Measures") -> Row:
        suvs = {"max": region.suv_max, "mean": region.suv_mean, "peak": region.suv_peak}
        return {f"suv_{kind}": suv for kind, suv in suvs.items()} | {
            f"sul_{kind}": None if suv is None or self.sul_per_suv is None else suv * self.sul_per_suv
            for kind, suv in suvs.items()
        }

    def _repr_html_(self) -> str:
        from petseg.reporting.pages import render

        return render("notebook.html", measures=self)


def lesion_columns() -> list[str]:
    """The header of a table of lesions, for a scan that has none."""
    return list(Measures(())._row(1, Lesion(0, 0, 0, 0, (0, 0, 0), (0, 0, 0), 0)))


def measure(pet: "Study | ImageLike", mask: MaskLike, structure: str | None = None) -> Measures:
    """Measure a mask on a study, or on a PET in SUV. `structure` names a part of a SEG or RTSTRUCT."""
    study = pet if isinstance(pet, Study) else load(pet)
    # In one voxel order, so that ties fall the same way however the scan is stored.
    marked = read_mask(mask, study.pet, structure).turned_to("LPS")
    box = bounding_box(marked.array)
    if box is None:
        return Measures((), sul_per_suv=_sul_per_suv(study))
    lesions = sorted(_lesions(study.pet, marked, box), key=lambda lesion: -lesion.volume_ml)
    return Measures(
        tuple(lesions),
        diameter_mm(np.array([lesion.centre_mm for lesion in lesions])),
        diameter_mm(outermost_mm(marked.cropped(box))),
        _sul_per_suv(study),
    )


def _lesions(pet: Volume, mask: Volume, box: Box) -> list[Lesion]:
    labels, count = label_lesions(mask.array[box])
    if count > MAX_LESIONS:
        raise InputError(
            f"{mask.source} has {count:,} separate lesions, and petseg measures up to {MAX_LESIONS:,}. "
            "Check that it is a lesion mask."
        )
    upright = pet.turned_to(mask.grid)
    return [
        _lesion(upright, shifted(part, box), labels[part] == label, pet.grid)
        for label, part in enumerate(cc3d.statistics(labels)["bounding_boxes"][1:], 1)
    ]


def _lesion(pet: Volume, box: Box, inside: Array, stored: Grid) -> Lesion:
    suv = pet.array[box][inside]
    indices = np.argwhere(inside) + np.array([side.start for side in box])
    z, y, x = np.rint(stored.to_indices(pet.grid.to_mm(indices[suv.argmax()]))).astype(int).tolist()
    return Lesion(
        volume_ml=suv.size * pet.grid.voxel_ml,
        suv_max=float(suv.max()),
        suv_mean=float(suv.mean(dtype=float)),
        suv_peak=suv_peak(pet, box, inside),
        centre_mm=tuple(pet.grid.to_mm(indices.mean(axis=0)).tolist()),
        hottest_voxel=(x, y, z),
        extent_mm=float(np.multiply(inside.shape, pet.grid.spacing_mm).max()),
    )


def _sul_per_suv(study: Study) -> float | None:
    lean_kg = lean_mass_kg(study.body)
    return lean_kg / study.body.weight_kg if lean_kg and study.body.weight_kg else None


def _rounded(row: Row) -> Row:
    return {key: round(value, _DIGITS) if isinstance(value, float) else value for key, value in row.items()}
