"""A case's clicks over several runs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from petseg.grid import Grid
from petseg.io.clicks import read_clicks
from petseg.study import Clicks, Study
from petseg.volume import Volume


def gather_clicks(sources: Iterable[Path | Clicks], grid: Grid) -> Clicks:
    """All the clicks, checked. Where two sources disagree on a voxel, the later one wins."""
    clicks = Clicks()
    for source in sources:
        later = read_clicks(source, grid)
        kept = without(without(clicks, later), Clicks(later.background, later.tumor))
        clicks = Clicks(kept.tumor + later.tumor, kept.background + later.background)
    return clicks


def without(clicks: Clicks, others: Clicks) -> Clicks:
    tumor, background = set(others.tumor), set(others.background)
    return Clicks(
        tuple(voxel for voxel in clicks.tumor if voxel not in tumor),
        tuple(voxel for voxel in clicks.background if voxel not in background),
    )


def corrected(study: Study, mask: Volume, clicks: Clicks) -> tuple[Study, Volume]:
    """The mask after further clicks, and the study less the earlier clicks that these overruled."""
    from petseg.delineation.corrections import apply_clicks

    mask = apply_clicks(replace(study, clicks=clicks), mask)
    standing = Clicks(
        tuple(voxel for voxel in study.clicks.tumor if mask.array[voxel[::-1]]),
        tuple(voxel for voxel in study.clicks.background if not mask.array[voxel[::-1]]),
    )
    return replace(study, clicks=standing), mask


def describe(clicks: Clicks, *, edited: bool) -> str:
    counts = {"tumour": len(clicks.tumor), "background": len(clicks.background)}
    clicked = [f"{count} {kind} click{'s' * (count > 1)}" for kind, count in counts.items() if count]
    return ", ".join(["mask edited"] * edited + clicked)
