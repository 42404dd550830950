"""After Ju et al. 2015: a random walk on PET gives the seeds and a prior for the co-segmenting cut."""

import numpy as np

from petseg.delineation.downhill import falling_from
from petseg.delineation.graph_cut import MOST_VOXELS, cosegmented, ct_likeness, pet_likeness
from petseg.delineation.lattice import affinities
from petseg.delineation.patch import Seeds, sphere_seeds
from petseg.delineation.random_walk import tumour_probability
from petseg.delineation.site import Outline, Site, highest

_PRIOR_MM = 5.0
_FARTHEST_MM = 15.0


def outline(site: Site) -> Outline:
    patch, spheres = sphere_seeds(site, MOST_VOXELS)
    walked = tumour_probability(affinities(patch.suv), spheres) > 0.5
    outside_mm = patch.distance_mm(walked)
    core = spheres.tumour | (patch.distance_mm(~walked) > _PRIOR_MM)
    seeds = Seeds(core, spheres.background | (outside_mm > _FARTHEST_MM))
    downhill = falling_from(patch.suv, highest(patch.suv, walked))
    on_ct = ct_likeness(patch, seeds) * np.exp(-outside_mm / _PRIOR_MM)
    return cosegmented(patch, seeds, on_ct, pet_likeness(patch, seeds) * np.where(downhill, 1, 0.5))
