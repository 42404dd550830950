"""Drawing in the average adult's coordinates, with every stroke a little different."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from petseg.training.phantoms.anatomy import SIDES
from petseg.training.phantoms.canvas import Canvas, Region
from petseg.training.phantoms.fields import Floats


@dataclass(frozen=True)
class Sketch:
    """Shapes of the average adult on a patient's canvas. Off the midline they come in pairs."""

    canvas: Canvas
    place: Callable[[ArrayLike], Floats]
    size_spread: float = 0.12

    def blob(self, centre_mm: ArrayLike, radii_mm: ArrayLike) -> Region:
        """One ellipsoid."""
        return self.canvas.ellipsoid(self.place(centre_mm), self._vary(radii_mm))

    def blobs(self, left_centre_mm: ArrayLike, radii_mm: ArrayLike) -> Region:
        """An ellipsoid and its mirror image."""
        radii, centre = self._vary(radii_mm), np.asarray(left_centre_mm)
        pair = (self.canvas.ellipsoid(self.place(centre * side), radii) for side in SIDES)
        return self.canvas.union(*pair)

    def tube(self, path_mm: ArrayLike, radii_mm: ArrayLike, wander_mm: float = 0) -> Region:
        """One tube, whose corners stray by `wander_mm` and are rounded."""
        path = self.place(path_mm)
        path = rounded(path + self.canvas.rng.normal(0, wander_mm, path.shape))
        return self.canvas.tube(path, self._vary(radii_mm))

    def tubes(self, left_path_mm: ArrayLike, radii_mm: ArrayLike, wander_mm: float = 0) -> Region:
        """A tube and its mirror image."""
        path = np.asarray(left_path_mm)
        return self.canvas.union(*(self.tube(path * side, radii_mm, wander_mm) for side in SIDES))

    def _vary(self, radii_mm: ArrayLike) -> Floats:
        radii = np.asarray(radii_mm, float)
        return radii * np.exp(self.canvas.rng.normal(0, self.size_spread, radii.shape))


def rounded(path: Floats) -> Floats:
    """Chaikin's corner cutting, twice."""
    for _ in range(2):
        cuts = np.stack([3 * path[:-1] + path[1:], path[:-1] + 3 * path[1:]], axis=1) / 4
        path = np.vstack([path[:1], cuts.reshape(-1, 3), path[-1:]])
    return path
