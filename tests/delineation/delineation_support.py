"""Blurred balls, whose true outlines are known."""

import numpy as np
from scipy.ndimage import gaussian_filter

from petseg.study import Study
from petseg.volume import Volume

SHAPE, SPACING_MM = (36, 44, 48), (3.0, 2.5, 2.5)
CENTRE = (22, 20, 18)
"""(x, y, z)."""


def ball(radius_mm, centre=CENTRE, shape=SHAPE):
    axes = zip(np.indices(shape, sparse=True), centre[::-1], SPACING_MM, strict=True)
    return sum(((index - middle) * mm) ** 2 for index, middle, mm in axes) <= radius_mm**2


def study_of(activity, dense=None, noise=0.03):
    """A PET with a resolution of 6 mm. On the CT, `dense` is soft tissue in lung."""
    rng = np.random.default_rng(0)
    suv = gaussian_filter(np.asarray(activity, np.float32), 2.5 / np.array(SPACING_MM))
    pet = Volume.from_array((suv * rng.normal(1, noise, suv.shape)).astype(np.float32), SPACING_MM)
    if dense is None:
        return Study(pet)
    return Study(
        pet, pet.with_array((np.where(dense, 40, -700) + rng.normal(0, 10, suv.shape)).astype(np.float32))
    )


def dsc(mask, truth):
    first, second = (np.asarray(getattr(each, "array", each)) > 0 for each in (mask, truth))
    return 2 * (first & second).sum() / (first.sum() + second.sum())
