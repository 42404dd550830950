"""What the bundled model learns from: scans of phantoms, real tumours and masses, and views of them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from petseg.grid import Array, Grid, Shape
from petseg.study import AIR_HU
from petseg.training.bundled_data import Sources
from petseg.training.closeups.masses import mass
from petseg.training.phantoms.body import Body, make_body
from petseg.training.phantoms.fields import log_uniform
from petseg.training.phantoms.patient import scan_of
from petseg.training.phantoms.real_tumours import BODY_SUV, RealTumour
from petseg.training.phantoms.tissues import Organ, Tracer
from petseg.training.pool import Source, View
from petseg.training.warping import knots

_PSMA_SHARE = 0.27
_SCANS_OF_A_BODY, _VIEWS_OF_A_SCAN = 2, 100
_REAL_TUMOURS, _MASSES, _VIEWS_OF_A_CROP = 3, 3, 10
_DISEASED_SITES = (0, 2, 4, 7, 10, 14, 28)
# How often a window that is not aimed at a lesion is aimed at each organ.
_ATTENTION = {
    Organ.BRAIN: 2,
    Organ.GLAND: 3.5,
    Organ.HEART: 2.5,
    Organ.KIDNEY: 2,
    Organ.URETER: 2,
    Organ.BLADDER: 3,
    Organ.GUT: 2.5,
    Organ.ACTIVE_TISSUE: 2,
    Organ.LIVER: 0.5,
    Organ.SPLEEN: 0.5,
    Organ.SOFT_TISSUE: 3.5,
}
_SMALLEST_FIELD_MM = 130
_ANY_WAY_UP = 0.5
_FAR_VOXELS = 1000.0
_CORE = 0.9
_SMALLEST_CORE_VOXELS = 5


@dataclass(frozen=True)
class Lots:
    """A source's channels are SUV, HU, each voxel's share of lesion and of a core, and `Organ` labels."""

    sources: Sources
    tumours: list[RealTumour]
    voxel_mm: float
    window: Shape

    def __call__(self, rng: Generator) -> list[Source]:
        tracer: Tracer = "psma" if rng.random() < _PSMA_SHARE else "fdg"
        organs = self.sources.organ_map(tracer, int(rng.integers(2**31)), held_out=False)
        body = make_body(rng, tracer, self.voxel_mm, organs, to_feet=rng.random() < 0.1)
        lot = [self._scan(rng, body) for _ in range(_SCANS_OF_A_BODY)]
        for _ in range(_REAL_TUMOURS if self.tumours else 0):
            real = self.tumours[rng.integers(len(self.tumours))].varied(rng)
            lot.append(self._crop(rng, real.grid, real.suv, real.density + AIR_HU, real.cover))
        for _ in range(_MASSES):
            made = mass(rng, alone=True)
            lot.append(self._crop(rng, made.truth.grid, *made.images))
        return lot

    def _scan(self, rng: Generator, body: Body) -> Source:
        scan = scan_of(rng, body, rng.choice(_DISEASED_SITES), self.tumours)
        grid, cores = Grid(scan.suv.shape, (self.voxel_mm,) * 3), core_shares(scan.lesion)
        in_cores = np.argwhere(cores)
        on_lesions = rng.binomial(_VIEWS_OF_A_SCAN, min(0.6, 0.15 * cores.sum()))
        shares = cores[*in_cores.T].astype(float)
        foci = [
            *(rng.choice(in_cores, on_lesions, p=shares / shares.sum()) if on_lesions else ()),
            *(_normal_focus_mm(rng, body) / body.voxel_mm for _ in range(_VIEWS_OF_A_SCAN - on_lesions)),
        ]
        images = [scan.suv, scan.density + AIR_HU, scan.lesion, cores, scan.labels]
        return Source(np.stack(images), [self._view_of_scan(rng, grid, focus) for focus in foci])

    def _view_of_scan(self, rng: Generator, grid: Grid, focus: Array) -> View:
        """Half of the views are upright, since the side of the heart and the liver helps to know them."""
        mirrored = rng.random(3) < (0.5 if rng.random() < _ANY_WAY_UP else (0, 0, 0.05))
        zoom = log_uniform(rng, 0.87, 1.18) * rng.uniform(0.93, 1.07, 3) * np.where(mirrored, -1, 1)
        axes = zoom[:, None] * Rotation.from_rotvec(rng.normal(0, (0.07, 0.05, 0.1))).as_matrix()[::-1]
        half = np.divide(self.window, 2)
        inwards = (np.divide(grid.shape, 2) - focus) * (0, 1, 1) * rng.random() / zoom
        at = half - np.clip(inwards + rng.normal(0, (0.45, 0.25, 0.3)) * half, -0.9 * half, 0.9 * half)
        window = self._window(axes, grid.to_mm(focus), at)
        return {"knots": knots(rng, window, grid, rng.uniform(0, 2.2), at), "field": self._field(rng, at)}

    def _field(self, rng: Generator, focus: Array) -> Array:
        """The first and last voxel that the scan shows: it may end at any level, or be a box at the focus."""
        field, choice = np.repeat([[-_FAR_VOXELS], [_FAR_VOXELS]], 3, axis=1), rng.random()
        if choice < 0.2:
            size = _SMALLEST_FIELD_MM * rng.uniform(1, 1.7, 3) / self.voxel_mm
            return np.rint(focus + size * ([[0], [1]] - rng.uniform(0.15, 0.85, 3)))
        if choice < 0.45:
            inset, end = rng.integers(self.window[0] // 2) * (rng.random() < 0.6), rng.integers(2)
            field[end, 0] = (inset, self.window[0] - 1 - inset)[end]
        return field

    def _crop(self, rng: Generator, grid: Grid, suv: Array, hu: Array, cover: Array) -> Source:
        labels = np.select([cover > 0.5, suv > BODY_SUV], [Organ.LESION, Organ.SOFT_TISSUE], Organ.AIR)
        points_mm = grid.to_mm(rng.choice(np.argwhere(cover > 0.5), 300))
        cores = core_shares(cover) * self.voxel_mm**3 / (1000 * grid.voxel_ml)
        views = [self._view_of_crop(rng, grid, points_mm) for _ in range(_VIEWS_OF_A_CROP)]
        return Source(np.stack([suv, hu, cover, cores, labels], dtype=np.float32), views)

    def _view_of_crop(self, rng: Generator, grid: Grid, points_mm: Array) -> View:
        """Turned, resized, and cut at an uneven margin, which then does not give the tumour's size away."""
        turn = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)]) * Rotation.from_rotvec(
            rng.normal(0, 0.15, 3)
        )
        zoom = log_uniform(rng, 0.7, 1.6) * rng.uniform(0.85, 1.15, 3) * rng.choice([-1, 1], 3)
        at = rng.uniform(0.3, 0.7, 3) * self.window
        window = self._window(zoom[:, None] * turn.as_matrix()[::-1], points_mm.mean(0), at)
        tumour, margins_mm = window.to_indices(points_mm), rng.uniform((-10, 15, 15), 80, (2, 3))
        field = np.rint([tumour.min(0), tumour.max(0)] + margins_mm * [[-1], [1]] / self.voxel_mm)
        return {"knots": knots(rng, window, grid, rng.uniform(0, 2.5), at), "field": field}

    def _window(self, axes: Array, point_mm: Array, at: Array) -> Grid:
        steps_mm = self.voxel_mm * axes
        return Grid.from_steps(self.window, steps_mm, point_mm - at @ steps_mm)


def _normal_focus_mm(rng: Generator, body: Body) -> Array:
    organs = [organ for organ in _ATTENTION if organ in body.organs_mm]
    shares = np.array([_ATTENTION[organ] for organ in organs])
    return rng.choice(body.organs_mm[organs[rng.choice(len(organs), p=shares / shares.sum())]])


def core_shares(lesion: Array) -> Array:
    """Weights that add up to one over each lesion's core, however small it is."""
    cores, _ = ndimage.label(lesion > _CORE)
    shares = 1 / np.maximum(np.bincount(cores.ravel()), _SMALLEST_CORE_VOXELS).astype(np.float32)
    shares[0] = 0
    weights: Array = shares[cores]
    return weights
