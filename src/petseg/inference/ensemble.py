"""Folds and mirrors: the members of an ensemble, and running them on windows."""

from collections.abc import Iterable, Iterator
from itertools import combinations, groupby, islice
from typing import NamedTuple

from petseg.inference.backend import Backend
from petseg.inference.device import DeviceArray
from petseg.inference.prepare import Prepared
from petseg.inference.windows import Tiling, Window
from petseg.models.card import Card


class Member(NamedTuple):
    fold: str
    mirrored: tuple[int, ...]
    """Axes, counted from the end."""


class Pass(NamedTuple):
    """One run of the network."""

    window: Window
    member: Member


def members_of(card: Card) -> list[Member]:
    """Ordered so that the first few differ in both fold and mirror, and so stand for the rest."""
    axes = sorted({axis - 3 for axis in card.mirror_axes}) if card.mirror else []
    mirrors = [chosen for count in range(len(axes) + 1) for chosen in combinations(axes, count)]
    mirrors.insert(1, mirrors.pop())  # the farthest from none comes second
    return [
        Member(fold, mirrors[(lap + place) % len(mirrors)])
        for lap in range(len(mirrors))
        for place, fold in enumerate(card.folds)
    ]


class Ensemble:
    def __init__(self, backend: Backend, prepared: Prepared, tiling: Tiling) -> None:
        self.backend, self.prepared, self.tiling = backend, prepared, tiling
        self.members = members_of(prepared.card)
        self.passes_run = 0

    def run(self, passes: Iterable[Pass]) -> Iterator[tuple[Pass, DeviceArray]]:
        """The margins of each pass, in order. Neighbours of one fold go through the network together."""
        for fold, of_fold in groupby(passes, lambda job: job.member.fold):
            while batch := list(islice(of_fold, self.backend.batch_size)):
                yield from zip(batch, self._margins(batch, fold), strict=True)

    def _margins(self, batch: list[Pass], fold: str) -> list[DeviceArray]:
        library = self.backend.device.library
        windows = [library.flip(self.prepared.window(self.tiling.box(w)), m.mirrored) for w, m in batch]
        margins = self.backend.margins(library.stack(windows), fold)
        self.passes_run += len(batch)
        return [library.flip(found, job.member.mirrored) for job, found in zip(batch, margins, strict=True)]
