"""Clicks and scribbles for a model that cannot see them: its mask is edited where a stroke contradicts it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from skimage.segmentation import watershed

from petseg.delineation.delineate import outline_at
from petseg.delineation.site import NoOutlineError, box_under, components_touching, placed, widened
from petseg.grid import Array, Box, Grid, bounding_box
from petseg.study import Study, VoxelIndex
from petseg.volume import Volume

Outlines = dict[VoxelIndex, Volume | None]
"""The lesions outlined so far in one study, by the voxel clicked."""

K = dict(
    reach0=8.0,
    add_len=1.0,
    add_rad=0.0,
    add_level=0.9,
    add_shell=2.0,
    cover=0.5,
    cut_len=1.0,
    cut_rad=0.0,
    cut_level=1.1,
    cut_shell=2.0,
    core=0.7,
    deep=0.7,
)


def apply_clicks(study: Study, mask: Volume, outlines: Outlines | None = None) -> Volume:
    """A copy of the mask that holds every tumour click of the study, and no background click."""
    array = np.array(mask.array, np.uint8, order="C")
    tumor, background = (
        np.reshape(points, (-1, 3))[:, ::-1].astype(int)
        for points in (study.clicks.tumor, study.clicks.background)
    )
    outlines = {} if outlines is None else outlines
    for stroke in _strokes(tumor):
        _add(study, array, stroke, background, outlines)
    for stroke in _strokes(background):
        _remove(study.pet, array, stroke, tumor)
    array[*tumor.T] = 1
    return mask.with_array(array)


def _strokes(points: Array) -> list[Array]:
    if not len(points):
        return []
    tree = KDTree(points)
    count, labels = connected_components(tree.sparse_distance_matrix(tree, 1, p=np.inf), directed=False)
    return [points[labels == label] for label in range(count)]


def _box_of(points):
    return tuple(map(slice, points.min(axis=0).tolist(), (points.max(axis=0) + 1).tolist()))


def _marked(points, box):
    low, high = np.array([(s.start, s.stop) for s in box]).T
    array = np.zeros(high - low, bool)
    array[*(points[((points >= low) & (points < high)).all(axis=1)] - low).T] = True
    return array


def _dist(mask, grid):
    return (
        ndimage.distance_transform_edt(~mask, grid.spacing_mm) if mask.any() else np.full(mask.shape, np.inf)
    )


def _length(stroke, grid):
    return float(np.linalg.norm(np.ptp(stroke, axis=0) * grid.spacing_mm))


def _add(study, mask, stroke, background, outlines):
    pet = study.pet
    missed = stroke[mask[*stroke.T] == 0]
    if not len(missed):
        return
    at = tuple(missed[pet.array[*missed.T].argmax()][::-1].tolist())
    if at not in outlines:
        try:
            found = outline_at(study, at).mask
            outlines[at] = placed(found, pet.grid.cropped(box_under(found.grid, pet.grid)))
        except NoOutlineError:
            outlines[at] = None
    if lesion := outlines[at]:
        box = box_under(lesion.grid, pet.grid)
        if (lesion.array & _marked(missed, box)).sum() >= K["cover"] * len(missed):
            mask[box] |= lesion.array
            missed = stroke[mask[*stroke.T] == 0]
            if not len(missed):
                return
    reach = max(K["reach0"], K["add_len"] * _length(missed, pet.grid))
    box = widened(_box_of(missed), reach, pet.grid)
    suv, seeds, inside = pet.array[box], _marked(missed, box), mask[box] > 0
    near, gap = _dist(seeds, pet.grid), _dist(inside, pet.grid)
    like = (
        (suv >= K["add_level"] * np.median(suv[seeds]))
        & (near <= reach)
        & (gap <= K["add_shell"] * np.median(gap[seeds]))
    )
    like &= near < _dist(_marked(background, box), pet.grid)
    mask[box] |= components_touching(like & ~inside | seeds, seeds)


def _remove(pet, mask, stroke, tumor):
    wrong = stroke[mask[*stroke.T] > 0]
    if not len(wrong):
        return
    margin = 40
    while True:
        box = widened(_box_of(wrong), margin, pet.grid)
        lesion = components_touching(mask[box] > 0, _marked(wrong, box))
        tight = tuple(slice(o.start + s.start, o.start + s.stop) for o, s in zip(box, bounding_box(lesion)))
        if all(a.start >= b.start and a.stop <= b.stop for a, b in zip(widened(tight, 1, pet.grid), box)):
            break
        margin *= 2
    box = widened(tight, 1, pet.grid)
    suv, seeds, kept = pet.array[box], _marked(wrong, box), _marked(tumor, box)
    lesion = components_touching(mask[box] > 0, seeds)
    kept &= lesion
    depth = _dist(~lesion, pet.grid)
    if not kept.any() and (
        suv[seeds].max() >= K["core"] * suv[lesion].max() or depth[seeds].max() >= K["deep"] * depth.max()
    ):
        mask[box][lesion] = 0
        return
    reach = max(K["reach0"], K["cut_len"] * _length(wrong, pet.grid))
    near = _dist(seeds, pet.grid)
    like = (
        lesion
        & (suv <= K["cut_level"] * np.median(suv[seeds]))
        & (near <= reach)
        & (depth <= K["cut_shell"] * np.median(depth[seeds]))
    )
    like &= near < _dist(kept, pet.grid)
    mask[box][components_touching(like | seeds, seeds)] = 0
