"""The methods that choose one SUV and keep what connects to the peak above it."""

from collections.abc import Callable
from functools import partial

from petseg.delineation.site import Outline, Site, placed
from petseg.grid import Array
from petseg.volume import Volume

Level = Callable[[Site], float]

_BLACK_SLOPE, _BLACK_OFFSET_SUV = 0.307, 0.588
_SHELL_MM = (12.0, 18.0)


def fixed(suv: float, site: Site) -> float:
    return suv


def share_of_peak(share: float, site: Site) -> float:
    return share * site.peak_suv


def background_corrected(site: Site) -> float:
    """Half-way from the background to the peak; the background is a shell around the 70 % contour."""
    near, shell = shell_around(site, site.grow(0.7 * site.peak_suv))
    shell_suv = near.array[shell]
    background_suv = min(float(shell_suv.mean()), site.peak_suv) if shell_suv.size else 0.0
    return (background_suv + site.peak_suv) / 2


def adaptive(site: Site) -> float:
    """Black et al. 2004: a linear function of the region's mean, repeated until the region is stable."""
    level_suv, tried = 0.7 * site.peak_suv, set()
    while level_suv not in tried and level_suv <= site.peak_suv:
        tried.add(level_suv)
        region = site.grow(level_suv)
        mean_suv = float(site.suv_in(region).mean())
        level_suv = round(_BLACK_SLOPE * mean_suv + _BLACK_OFFSET_SUV, 3)
    return level_suv


def majority(votes: int, site: Site) -> float:
    """The four regions are nested, so that the voxels with n votes are those of the n-th lowest level."""
    return sorted(LEVELS[voter](site) for voter in ("suv2.5", "suv4", "max41", "a50"))[votes - 1]


LEVELS: dict[str, Level] = {
    "rg40": partial(share_of_peak, 0.4),
    "rg50": partial(share_of_peak, 0.5),
    "adaptive": adaptive,
    "suv2.5": partial(fixed, 2.5),
    "suv4": partial(fixed, 4.0),
    "max41": partial(share_of_peak, 0.41),
    "a50": background_corrected,
    "mv2": partial(majority, 2),
    "mv3": partial(majority, 3),
}


def outline(site: Site, rule: str) -> Outline:
    return Outline(site.grow(LEVELS[rule](site)))


def first_guess(site: Site) -> Volume:
    """The vote of two, by which Pfaehler's learned methods find the lesion's size."""
    return site.grow(majority(2, site))


def shell_around(site: Site, region: Volume) -> tuple[Volume, Array]:
    """The PET around a region, and its voxels that lie about 15 mm outside."""
    from scipy.ndimage import distance_transform_edt

    near = site.around(region, _SHELL_MM[1])
    distance_mm = distance_transform_edt(~placed(region, near.grid).array, near.grid.spacing_mm)
    return near, (distance_mm >= _SHELL_MM[0]) & (distance_mm <= _SHELL_MM[1])
