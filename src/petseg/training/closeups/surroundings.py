"""Uptake near a lesion that is no part of it."""

import numpy as np

from petseg.grid import Array
from petseg.training.closeups.shapes import Canvas
from petseg.training.phantoms.fields import log_uniform


def with_neighbours(
    canvas: Canvas, suv: Array, depth_mm: Array, radius_mm: float, hot_suv: float, most: int = 4
) -> Array:
    """Nodes and organs beyond a cleft, and mild uptake that touches the lesion."""
    rng, centre_mm = canvas.rng, canvas.size_mm / 2
    for _ in range(rng.integers(most + 1)):
        size_mm = log_uniform(rng, 4, 18) if rng.random() < 0.75 else rng.uniform(20, 60)
        place_mm = centre_mm + canvas.direction() * (radius_mm + size_mm + log_uniform(rng, 4, 45))
        other_mm = canvas.depth_mm(place_mm, size_mm * np.exp(rng.normal(0, 0.25, 3)), 0.1)
        if rng.random() < 0.3:
            suv = suv + canvas.filled(other_mm + 5) * hot_suv * rng.uniform(0.05, 0.22) * (depth_mm < 0)
        else:
            cleft_mm = -depth_mm - rng.uniform(5, 9)
            suv = suv + canvas.filled(np.minimum(other_mm, cleft_mm)) * hot_suv * log_uniform(rng, 0.3, 2)
    return suv
