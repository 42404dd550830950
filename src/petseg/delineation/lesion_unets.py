"""Pfaehler et al. 2021: one U-Net for small lesions and one for large, chosen by a majority vote's volume."""

from pathlib import Path

from petseg.delineation.learned import shipped
from petseg.delineation.site import Outline, Site, volume_ml
from petseg.delineation.thresholds import first_guess
from petseg.delineation.windowed import outline_around

SMALL_ML = 12.8


def outline(site: Site, folder: Path | None = None, folds: tuple[str, ...] = ()) -> Outline:
    """`folder` and `folds` stand in for the large lesions' network."""
    guess = first_guess(site)
    if volume_ml(guess) <= SMALL_ML:
        return outline_around(site, guess, shipped("small-lesions"), ())
    return outline_around(site, guess, folder or shipped("large-lesions"), folds)
