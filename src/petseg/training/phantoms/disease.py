"""Patterns of disease: which lesions a patient has, and where."""

import numpy as np
from numpy.random import Generator

from petseg.training.phantoms.body import Body
from petseg.training.phantoms.fields import Floats, log_uniform
from petseg.training.phantoms.lesions import LARGE_RADIUS_MM, Lesion
from petseg.training.phantoms.scene import View
from petseg.training.phantoms.sites import Site


def draw_site(rng: Generator, body: Body, view: View | None = None) -> tuple[Site, Floats] | None:
    """A site and a point of it, by how common tumours are there; None if the view shows none."""
    visible = {
        site: points if view is None else points[view.contains(points)]
        for site, points in body.sites_mm.items()
    }
    shares = np.array(
        [
            (site.value.fdg_share if body.tracer == "fdg" else site.value.psma_share)
            * len(points)
            / len(body.sites_mm[site])
            for site, points in visible.items()
        ]
    )
    if not shares.any():
        return None
    site = list(visible)[rng.choice(len(shares), p=shares / shares.sum())]
    return site, rng.choice(visible[site])


def draw_lesions(rng: Generator, body: Body, view: View, site: Site, point_mm: Floats) -> list[Lesion]:
    """One lesion, or a chain of nodes that starts at the point."""
    radius_mm = log_uniform(rng, *site.value.radius_mm)
    suv = _draw_uptake(rng, body, site, radius_mm)
    if site is Site.BONE and rng.random() < 0.4:
        return [Lesion(view.voxels(point_mm), 1.7 * radius_mm, suv, follows_bone=True)]
    lesions = [Lesion(view.voxels(point_mm), radius_mm, suv)]
    while site.value.spreads and rng.random() < 0.5:
        point_mm = point_mm + rng.normal(0, (1.3, 0.5, 0.5)) * (radius_mm + 8)
        radius_mm = max(4.5, lesions[0].radius_mm * rng.uniform(0.5, 1.1))
        lesions.append(Lesion(view.voxels(point_mm), radius_mm, suv * rng.uniform(0.6, 1.2)))
    return lesions


def _draw_uptake(rng: Generator, body: Body, site: Site, radius_mm: float) -> float:
    """A lesion's mean SUV before blur. Squamous cancers are hot; large masses are often mild."""
    if site in (Site.MASS, Site.LIMB_MASS) and rng.random() < 0.35:
        return log_uniform(rng, 1, 2.5)
    if body.tracer == "psma":
        return log_uniform(rng, 2 if radius_mm > LARGE_RADIUS_MM else 3.5, 60, 1.2)
    if site is Site.PHARYNX:
        return log_uniform(rng, 6, 24)
    return log_uniform(rng, 1.8, 22, 1.2) if radius_mm > LARGE_RADIUS_MM else log_uniform(rng, 3, 24)
