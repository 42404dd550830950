"""Telling plain muscle, and a focus in a warm organ such as the liver, from a large and mild tumour."""

import numpy as np

from petseg.delineation.site import COLD_SUV, NoOutlineError, Site, placed, volume_ml
from petseg.delineation.thresholds import background_corrected, shell_around
from petseg.grid import Array
from petseg.volume import Volume

_LEAST_ORGAN_SUV = 1.4
_LEAST_CONTRAST = 1.7
_MOST_SPREAD = 0.4
"""The quartiles' distance over the median. Two real livers had 0.2 to 0.4, and most sarcomas over 0.6."""
_MOST_SPREAD_OF_ORGAN = 0.5
"""With its blurred edge."""
_LEAST_FOCUS_ML = 1.0
_MOST_SHARE_OF_ORGAN = 0.2
_LIVER_ML = 1100.0


def is_muscle(site: Site, outlined: Volume) -> bool:
    """Cold and even. A mass that is as cold is uneven, since only its dead parts are."""
    level_suv, spread = _level_and_spread(site.suv_in(outlined))
    return spread <= _MOST_SPREAD_OF_ORGAN and level_suv < COLD_SUV


def focus_in_organ(site: Site, outlined: Volume) -> Volume | None:
    """The focus at the click, if it is small and all that was outlined around it is evenly warm."""
    level_suv, spread = _level_and_spread(site.suv_in(outlined))
    if site.pet.array[site.click] < COLD_SUV or site.peak_suv < _LEAST_CONTRAST * level_suv:
        return None
    is_liver_sized = volume_ml(outlined) >= _LIVER_ML  # few tumours are, so less is asked of its evenness
    if spread > _MOST_SPREAD_OF_ORGAN and not is_liver_sized:
        return None
    try:
        focus = site.grow(background_corrected(site))
    except NoOutlineError:
        return None
    if not _LEAST_FOCUS_ML <= volume_ml(focus) <= _MOST_SHARE_OF_ORGAN * volume_ml(outlined):
        return None
    near, shell = shell_around(site, focus)
    if is_liver_sized:  # the focus may lie at its edge
        shell &= placed(outlined, near.grid).array
    if not shell.any():
        return None
    level_suv, spread = _level_and_spread(near.array[shell])
    stands_out = _LEAST_ORGAN_SUV <= level_suv <= site.peak_suv / _LEAST_CONTRAST
    return focus if stands_out and spread <= _MOST_SPREAD else None


def _level_and_spread(suvs: Array) -> tuple[float, float]:
    low, middle, high = np.quantile(suvs, [0.25, 0.5, 0.75]).tolist()
    return middle, (high - low) / max(middle, 0.01)
