"""One click, one lesion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from petseg.delineation.methods import DEFAULT_METHOD, find_method
from petseg.delineation.site import Draw, NoOutlineError, Outline, Site, placed, refuse_flood
from petseg.errors import InputError
from petseg.grid import Array, Grid
from petseg.study import Study, require_study
from petseg.volume import Volume


def delineate(
    study: Study, at: Sequence[float], method: str | Draw = DEFAULT_METHOD, *, mm: bool = False
) -> Volume:
    """The lesion at a PET voxel (x, y, z), or at an LPS point if `mm`, as a mask on the PET's grid."""
    return mask_on(outline_at(study, at, method, mm=mm).mask, study.pet.grid)


def outline_at(
    study: Study, at: Sequence[float], method: str | Draw = DEFAULT_METHOD, *, mm: bool = False
) -> Outline:
    """As `delineate`, but cropped to the lesion, and with the CT's mask where the method draws one."""
    require_study(study)
    draw = find_method(method, study) if isinstance(method, str) else method
    site = site_at(study, _point_mm(study.pet, at, mm))
    try:
        outline = draw(site)
        refuse_flood(outline.mask)
        if not placed(outline.mask, site.around(outline.mask, 0).grid).array.any():
            raise NoOutlineError("the method leaves no voxel in the lesion. Choose another method")
    except NoOutlineError as error:
        raise NoOutlineError(f"No outline at {_spelt(at)} in {study.pet.source}: {error}.") from None
    return outline


def site_at(study: Study, point_mm: Array) -> Site:
    pet = study.pet.turned_to("LPS")
    click = np.clip(np.rint(pet.grid.to_indices(point_mm)), 0, np.array(pet.grid.shape) - 1)
    return Site(replace(study, pet=pet), tuple(map(int, click)))


def mask_on(mask: Volume, grid: Grid) -> Volume:
    """One of an outline's masks on a whole image's grid."""
    return Volume(placed(mask, grid).array.view(np.uint8), grid, "the outline")


def _point_mm(pet: Volume, at: Sequence[float], mm: bool) -> Array:
    if len(at) != 3 or not np.isfinite(at).all():
        raise InputError(f"The point {_spelt(at)} is not usable. Give three numbers, as X,Y,Z.")
    indices = pet.grid.to_indices(at) if mm else np.array(at[::-1], float)
    if (indices < -0.5).any() or (indices >= np.array(pet.grid.shape) - 0.5).any():
        fix = "LPS millimetres (negate X and Y of an RAS point)" if mm else "voxel indices, counted from 0"
        raise InputError(f"The point {_spelt(at)} lies outside {pet.source} ({pet.grid}). Give {fix}.")
    return pet.grid.to_mm(indices)


def _spelt(at: Sequence[float]) -> str:
    return ",".join(f"{value:g}" for value in at)
