"""The evaluator against the organisers' method, over the number of lesions, and on 200 pairs.

PETSEG_DATA=... python benchmarks/evaluation.py [--pairs N]
"""

import argparse
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cc3d
import nibabel
import numpy as np
from timing import PETSEG, run

import petseg
from petseg.grid import Array
from petseg.io.images import write_image
from petseg.io.loading import ImageLike
from petseg.io.masks import read_mask
from petseg.volume import Volume

Figures = tuple[float, float, float]
FULL_SIZE = (326, 400, 400)


def by_loop(prediction: Array, truth: Array, voxel_ml: float) -> Figures:
    """The organisers' method: float volumes, and a pass over the whole scan for each component."""

    def untouched_ml(mask: Array, other: Array) -> float:
        labels, count = cc3d.connected_components(mask, connectivity=18, return_N=True)
        components = (np.isin(labels, label) for label in range(1, count + 1))
        return voxel_ml * sum(int(inside.sum()) for inside in components if not (inside * other).sum())

    dsc = 2 * (prediction * truth).sum() / (prediction.sum() + truth.sum())
    return dsc, untouched_ml(prediction, truth), untouched_ml(truth, prediction)


def by_petseg(prediction: ImageLike, truth: ImageLike) -> Figures:
    result = petseg.evaluate(prediction, truth)
    return result.dsc, result.fpv_ml, result.fnv_ml


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """Processor time, the median of five runs."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return float(np.median(times))


def against_the_loop(prediction: Path, truth: Path) -> None:
    start = time.process_time()
    images = [nibabel.load(path) for path in (prediction, truth)]
    arrays = [image.get_fdata() for image in images]
    loaded = time.process_time()
    theirs = by_loop(*arrays, float(np.prod(images[1].header.get_zooms())) / 1000)
    end = time.process_time()
    np.testing.assert_allclose(by_petseg(prediction, truth), theirs, atol=1e-6)
    masks = read_mask(prediction), read_mask(truth)
    print(f"{masks[1].grid}, {len(petseg.evaluate(*masks).lesions())} components in the two masks")
    for source, loop_s, inputs in (
        ("files", end - start, (prediction, truth)),
        ("memory", end - loaded, masks),
    ):
        ours_s = seconds(by_petseg, *inputs)
        print(f"from {source}: loop {loop_s:.1f} s, petseg {ours_s:.3f} s, {loop_s / ours_s:.0f}x")


def scattered(per_side: int, side: int, shift: int) -> Volume:
    """Cubes on a lattice that spans the trunk, from neck to thigh."""
    array = np.zeros(FULL_SIZE, np.uint8)
    spans = ((10, 310), (140, 260), (120, 280))
    along = [np.linspace(low, high - side, per_side, dtype=int)[:, None] + range(side) for low, high in spans]
    array[np.ix_(*(indices.ravel() + shift for indices in along))] = 1
    return Volume.from_array(array, (3.0, 2.036, 2.036))


def over_lesion_counts() -> None:
    """The same tumour volume and spread, in ever more pieces."""
    for per_side in (2, 5, 10, 20):
        masks = [scattered(per_side, 40 // per_side, shift) for shift in (0, 1)]
        print(f"{per_side**3} lesions: {seconds(by_petseg, *masks):.3f} s")


def many_pairs(prediction: Path, truth: Path, pairs: int) -> None:
    command = [*PETSEG, "evaluate", "--json"]
    print(f"one pair by the command, all metrics: {run([*command, prediction, truth]).seconds:.2f} s")
    with TemporaryDirectory() as root:
        folders = Path(root, "predictions"), Path(root, "truths")
        for folder, file in zip(folders, (prediction, truth), strict=True):
            folder.mkdir()
            for case in range(pairs):
                (folder / f"case{case}.nii.gz").symlink_to(file.resolve())
        before = processor_seconds()
        timing = run([*command, *folders])
    busy = (processor_seconds() - before) / timing.seconds
    print(
        f"{pairs} pairs, all metrics: {timing.seconds:.1f} s, {busy:.1f} cores busy, {timing.peak_mb:.0f} MB"
    )


def with_shifted(truth: Path, folder: Path) -> tuple[Path, Path]:
    """A stand-in prediction, the truth moved by two voxels, and the truth."""
    mask = read_mask(truth)
    write_image(mask.with_array(np.roll(mask.array, 2, axis=2)), folder / truth.name)
    return folder / truth.name, truth


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200)
    pairs = parser.parse_args().pairs
    masks = Path(os.environ["PETSEG_DATA"], "masks")
    with TemporaryDirectory() as scratch:
        many_pairs(*with_shifted(masks / "fdg_3b1c9155f5.nii.gz", Path(scratch)), pairs)
        over_lesion_counts()
        against_the_loop(masks / "iterations/iter_0.nii.gz", masks / "iterations/truth.nii.gz")
        against_the_loop(*with_shifted(masks / "fdg_tutorial.nii.gz", Path(scratch)))
