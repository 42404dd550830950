"""Zhong et al. 2019: DFCN-CoSeg, whose two branches outline the lesion on PET and on CT."""

from pathlib import Path

from petseg.delineation.site import Outline, Site
from petseg.delineation.windowed import outline_around
from petseg.folders import bundled_folder


def outline(site: Site, folder: Path | None = None, folds: tuple[str, ...] = ()) -> Outline:
    guess = site.grow(0.4 * site.peak_suv)
    return outline_around(site, guess, folder or bundled_folder("weights") / "coseg", folds)
