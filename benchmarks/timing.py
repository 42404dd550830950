"""What the benchmarks share: timing a whole command, and a case of the challenge's size."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

import petseg
from petseg.grid import Grid
from petseg.io.images import read_image, write_image
from petseg.study import AIR_HU

PETSEG = [sys.executable, "-m", "petseg"]
CHALLENGE_SHAPE, CHALLENGE_SPACING_MM = (300, 400, 400), (3.0, 2.03642, 2.03642)

# A child starts with its parent's peak memory, so a small process stands between the two.
_REPORT_PEAK = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    """Of the command's largest process."""
    lines: list[str]
    """What it printed."""


def run(command: list[object]) -> Timing:
    started = perf_counter()
    ended = subprocess.run(
        [sys.executable, "-S", "-c", _REPORT_PEAK, *map(str, command)],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    *lines, peak_kb = ended.stdout.splitlines()
    return Timing(perf_counter() - started, int(peak_kb) / 1024, lines)


def real_scans() -> Path:
    return Path(os.environ["PETSEG_DATA"]) / "wholebody"


def challenge_case(
    folder: Path,
    shape: tuple[int, ...] = CHALLENGE_SHAPE,
    spacing_mm: tuple[float, ...] = CHALLENGE_SPACING_MM,
) -> tuple[Path, Path]:
    """The 44 cm of `fdg-lung`, mirrored end to end until they fill the grid, in autoPET's voxel order."""
    folder = folder / "x".join(map(str, shape))
    paths = folder / "pet.nii.gz", folder / "ct.nii.gz"
    for path, outside in zip(paths, (0.0, AIR_HU), strict=True):
        if not path.exists():
            write_image(
                _stretched(real_scans() / "fdg-lung" / path.name, Grid(shape, spacing_mm), outside), path
            )
    return paths


def _stretched(path: Path, grid: Grid, outside: float) -> petseg.Volume:
    scan = read_image(path)
    length_mm = grid.shape[0] * grid.spacing_mm[0]
    more = int(length_mm / scan.grid.spacing_mm[0]) + 2 - scan.grid.shape[0]
    long = petseg.Volume.from_array(
        np.pad(scan.array, [(0, more), (0, 0), (0, 0)], "reflect"), scan.grid.spacing_mm
    )
    corner_mm = (long.grid.corners_mm().mean(axis=0) - grid.corners_mm().mean(axis=0)) * (1, 1, 0)
    centred = Grid(grid.shape, grid.spacing_mm, tuple(corner_mm))
    return long.resampled_to(centred, outside).turned_to("LAS")
