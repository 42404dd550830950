"""The real material of the phantom recipes: organ maps, and crops of tumours."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np

from petseg.errors import InputError
from petseg.grid import Array
from petseg.io.images import image_stem, read_image
from petseg.training.phantoms.anatomy import OrganMap
from petseg.training.phantoms.fields import resample
from petseg.training.phantoms.real_tumours import RealTumour
from petseg.training.phantoms.tissues import AIR_HU, Tracer
from petseg.volume import Volume

_TUMOUR_VOXEL_MM = 3.0


class Sources:
    """A data folder with `anatomy/` and `sarcoma/`. Nothing else in it is ever read."""

    def __init__(self, folder: Path, held_out: tuple[str, ...]) -> None:
        self._folder, self._held_out = folder, set(held_out)
        self._maps = {tracer: sorted(folder.glob(f"anatomy/{tracer}_*.nii.gz")) for tracer in ("fdg", "psma")}
        if not all(self._maps.values()) or not (folder / "sarcoma").is_dir():
            raise InputError(
                f"{folder} lacks anatomy/fdg_*.nii.gz, anatomy/psma_*.nii.gz or sarcoma/. "
                "Lay the data out as docs/bundled-model.md describes."
            )

    def organ_map(self, tracer: Tracer, number: int, *, held_out: bool) -> OrganMap:
        """One patient; every twentieth is kept for validation."""
        paths = [path for at, path in enumerate(self._maps[tracer]) if (at % 20 == 0) == held_out]
        path = paths[number % len(paths)]
        labels = read_image(path).turned_to("LPS")
        points_mm = np.reshape(self._lesion_points.get(image_stem(path), []), (-1, 3))
        return OrganMap(labels.array, labels.grid.spacing_mm[0], labels.grid.to_indices(points_mm))

    def tumours(self, *, held_out: bool) -> list[RealTumour]:
        cases = sorted(path.parent for path in self._folder.glob("sarcoma/*/truth.nii.gz"))
        return [read_tumour(case) for case in cases if (case.name in self._held_out) == held_out]

    @cached_property
    def _lesion_points(self) -> dict[str, list[list[float]]]:
        points: dict[str, list[list[float]]] = json.loads(
            (self._folder / "anatomy" / "lesion-points.json").read_bytes()
        )
        return points


def read_tumour(case: Path) -> RealTumour:
    pet, ct, truth = (read_image(case / f"{name}.nii.gz").turned_to("LPS") for name in ("pet", "ct", "truth"))
    shape = (np.array(pet.grid.shape) - 1) * pet.grid.spacing_mm // _TUMOUR_VOXEL_MM + 1

    def on_cubes(volume: Volume, values: Array) -> Array:
        axes = zip(volume.grid.to_indices(pet.grid.origin_mm), shape, volume.grid.spacing_mm, strict=True)
        return resample(values, [first + np.arange(n) * _TUMOUR_VOXEL_MM / mm for first, n, mm in axes])

    return RealTumour(
        _TUMOUR_VOXEL_MM,
        on_cubes(pet, np.maximum(pet.array, 0)),
        on_cubes(ct, np.maximum(ct.array - AIR_HU, 0)),
        on_cubes(truth, truth.array > 0),
    )
