"""Kim et al. 2008: a walk on CT that now and then starts anew from its label's seeds."""

import numpy as np
from scipy import ndimage

from petseg.delineation.lattice import affinities, damped_solution
from petseg.delineation.patch import Seeds
from petseg.delineation.random_walk import slice_by_slice
from petseg.delineation.site import Outline, Site
from petseg.grid import Array

RESTART = 4e-4


def outline(site: Site) -> Outline:
    return slice_by_slice(site, _label)


def likelihoods(image: Array, starts: list[Array]) -> Array:
    """For each set of seeds, where its walkers are in the steady state: c (I - (1 - c) P)^-1 b / |b|."""
    weights = affinities(image)
    shares = np.stack([start.ravel() / max(start.sum(), 1) for start in starts], axis=1)
    sources = RESTART / (1 - RESTART) * weights.sum(axis=1)[:, None] * shares
    return damped_solution(weights, np.arange(image.size), 1 - RESTART, sources).T.reshape(-1, *image.shape)


def _label(suv: Array, hu: Array, seeds: Seeds) -> Array:
    contour = seeds.background & ndimage.binary_dilation(~seeds.background)
    tumour, background = likelihoods(hu, [seeds.tumour, contour])
    return (tumour > background) & seeds.open | seeds.tumour
