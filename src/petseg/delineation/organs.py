"""Telling a focus in a warm organ, such as a liver metastasis, from the hot spot of a large tumour."""

import numpy as np

from petseg.delineation.site import COLD_SUV, NoOutlineError, Site, placed, volume_ml
from petseg.delineation.thresholds import background_corrected, shell_around
from petseg.volume import Volume

_LEAST_ORGAN_SUV = 1.4
_LEAST_CONTRAST = 1.7
_MOST_SPREAD = 0.4
"""The quartiles' distance over the median. Two real livers had 0.2 to 0.4, and most sarcomas over 0.6."""
_LEAST_FOCUS_ML = 1.0
_MOST_SHARE_OF_ORGAN = 0.2
_LIVER_ML = 700.0


def focus_in_organ(site: Site, outlined: Volume) -> Volume | None:
    """The focus at the click, if it is small and all that was outlined around it is evenly warm."""
    level_suv = float(np.median(site.around(outlined, 0).array[outlined.array]))
    if site.pet.array[site.click] < COLD_SUV or site.peak_suv < _LEAST_CONTRAST * level_suv:
        return None
    try:
        focus = site.grow(background_corrected(site))
    except NoOutlineError:
        return None
    if not _LEAST_FOCUS_ML <= volume_ml(focus) <= _MOST_SHARE_OF_ORGAN * volume_ml(outlined):
        return None
    near, shell = shell_around(site, focus)
    if volume_ml(outlined) >= _LIVER_ML:  # few tumours are as large, so a focus may also lie at its edge
        shell &= placed(outlined, near.grid).array
    if not shell.any():
        return None
    low, middle, high = np.quantile(near.array[shell], [0.25, 0.5, 0.75])
    is_even = middle >= _LEAST_ORGAN_SUV and high - low <= _MOST_SPREAD * middle
    return focus if is_even and site.peak_suv >= _LEAST_CONTRAST * middle else None
