"""Generated images that wait on the training device, so that a few cores can feed a GPU.

Worker processes make numbered lots. A step draws from the lots that its own number selects, so a batch
depends on its step alone, whatever the number of workers.
"""

import gc
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from petseg.errors import InputError
from petseg.evaluation.processes import end_with
from petseg.grid import Array, Shape
from petseg.training.chance import Chance
from petseg.training.loop import Batch, prefetched

View = dict[str, Any]
"""The numbers that say how to cut one window from a source."""

_MOST_LOTS = 64
_MOST_WORKERS = 24
_FIRST_STEPS = 100
"""Training starts once the lots of this many steps are there."""


class Source(NamedTuple):
    images: Array
    """(channel, z, y, x)"""
    views: list[View]


class Draw(NamedTuple):
    """For each window of a batch its source's images, and a row in each of `views`."""

    images: list[Tensor]
    views: dict[str, Tensor]
    chance: Chance


@dataclass(frozen=True)
class Pool:
    make_lot: Callable[[np.random.Generator], list[Source]]
    cut: Callable[[Draw], Batch]
    seed: Sequence[int]
    batch_size: int
    steps_per_lot: int
    device: torch.device

    def __call__(self, steps: range) -> Generator[Batch, None, None]:
        if not steps:
            return
        first = self._lots_of(steps[0]).start
        numbers = range(first, self._lots_of(steps[-1]).stop)
        coming, held = enumerate(self._made(numbers), first), deque[tuple[int, _Lot]](maxlen=_MOST_LOTS)

        def batch(step: int) -> Batch:
            while not held or held[-1][0] < self._lots_of(step)[-1]:
                number, lot = next(coming)
                if isinstance(lot, Exception):
                    raise lot
                held.append((number, _Lot(lot[0].to(self.device, non_blocking=True), lot[1])))
            return self.cut(self._draw([lot for _, lot in held], step))

        yield from prefetched(batch, steps, threads=1)

    def _lots_of(self, step: int) -> range:
        newest = (step + _FIRST_STEPS) // self.steps_per_lot
        return range(max(newest + 1 - _MOST_LOTS, 0), newest + 1)

    def _made(self, numbers: range) -> Iterator[Any]:
        loader = DataLoader(
            _Lots(self.make_lot, self.seed),
            batch_size=None,
            sampler=numbers,
            num_workers=min(max(cpu_count() - 1, 1), _MOST_WORKERS, len(numbers)),
            worker_init_fn=_start_worker,
            pin_memory=self.device.type == "cuda",
        )
        return iter(loader)

    def _draw(self, lots: list["_Lot"], step: int) -> Draw:
        rng = np.random.default_rng([*self.seed, 0, step])
        chosen = [lots[at] for at in rng.integers(len(lots), size=self.batch_size)]
        rows = [(lot, int(rng.integers(len(lot.contents.owners)))) for lot in chosen]
        views = {
            name: torch.from_numpy(np.stack([lot.contents.views[name][row] for lot, row in rows]))
            for name in chosen[0].contents.views
        }
        return Draw(
            [lot.images(row) for lot, row in rows],
            {name: values.to(self.device, non_blocking=True) for name, values in views.items()},
            Chance(int(rng.integers(2**63)), self.batch_size, self.device),
        )


def _start_worker(_number: int) -> None:
    gc.freeze()  # a forked process crashes if it frees what its parent left on the GPU
    threadpool_limits(1)
    end_with(os.getppid())


@dataclass(frozen=True)
class _Contents:
    shapes: list[Shape]
    starts: list[int]
    owners: Array
    """The source of each view."""
    views: dict[str, Array]


class _Lot(NamedTuple):
    """All sources in one tensor, which passes between processes at the cost of one."""

    values: Tensor
    contents: _Contents

    def images(self, row: int) -> Tensor:
        owner, starts = self.contents.owners[row], self.contents.starts
        return self.values[starts[owner] : starts[owner + 1]].view(self.contents.shapes[owner])


@dataclass(frozen=True)
class _Lots(Dataset[Any]):
    make: Callable[[np.random.Generator], list[Source]]
    seed: Sequence[int]

    def __getitem__(self, number: int) -> tuple[Tensor, _Contents] | Exception:
        try:
            return _packed(self.make(np.random.default_rng([*self.seed, 1, number])))
        except (InputError, OSError) as error:  # raised here, it would reach the user inside a traceback
            return error


def _packed(sources: list[Source]) -> tuple[Tensor, _Contents]:
    views = [view for source in sources for view in source.views]
    contents = _Contents(
        [source.images.shape for source in sources],
        np.cumsum([0, *(source.images.size for source in sources)]).tolist(),
        np.repeat(np.arange(len(sources)), [len(source.views) for source in sources]),
        {name: np.array([view[name] for view in views], np.float32) for name in views[0]},
    )
    values = torch.cat([torch.from_numpy(source.images).half().flatten() for source in sources])
    try:  # left to the queue's own thread, a failure would leave the training waiting for ever
        return values.share_memory_(), contents
    except RuntimeError:
        raise InputError(
            "Shared memory has too little free space for the training's scans. "
            "Free /dev/shm, or start the container with --shm-size 8g."
        ) from None
