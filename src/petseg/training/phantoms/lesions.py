"""Tumours: their shape, their uptake, and the outline that a reader would give them."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from petseg.training.phantoms.fields import (
    FWHM_PER_SIGMA,
    Box,
    Floats,
    axes_along,
    blur,
    box_around,
    ellipsoid_depth,
    log_uniform,
    smooth_noise,
)
from petseg.training.phantoms.scanner import Scanner
from petseg.training.phantoms.scene import Scene
from petseg.training.phantoms.tissues import AIR_HU, Organ

# Whether tumour can take an organ's place. It grows up to the others and stops.
_YIELDS = ~np.isin(np.arange(len(Organ)), [Organ.AIR, Organ.BRAIN, Organ.HEART, Organ.KIDNEY, Organ.BLADDER])
LARGE_RADIUS_MM = 20
_SMALLEST_LOBED_MM = 8
_BULKY_ML = 120
_NEIGHBOURHOOD_MM, _WARMEST_PLAIN_SUV = 22, 2.6
_EDGE_VOXELS = (1.0, 1.7)  # as soft as an organ's, or sharpness would give lesions away


class Lesion(NamedTuple):
    """A tumour before the scanner blurs it."""

    centre_voxel: Floats
    radius_mm: float
    suv: float
    follows_bone: bool = False


def add_lesion(rng: Generator, scene: Scene, lesion: Lesion, scanner: Scanner) -> None:
    """Grow a lobed, uneven and perhaps necrotic tumour in the scene."""
    reach = (2 * lesion.radius_mm + scanner.fwhm_mm) / scene.spacing_mm
    box = box_around(lesion.centre_voxel - reach, lesion.centre_voxel + reach, scene.suv.shape)
    if min(scene.suv[box].shape) < 2:
        return
    offsets_mm = [
        (np.arange(part.start, part.stop) - centre) * step
        for part, centre, step in zip(box, lesion.centre_voxel, scene.spacing_mm, strict=True)
    ]
    depth = _lobed_depth(rng, offsets_mm, lesion.radius_mm)
    grain = np.maximum(lesion.radius_mm * rng.uniform(0.4, 1.1) / scene.spacing_mm, 1)
    depth += smooth_noise(rng, depth.shape, grain) * lesion.radius_mm * rng.uniform(0.03, 0.2)
    cover = np.clip(depth / (rng.uniform(*_EDGE_VOXELS) * float(scene.spacing_mm.mean())) + 0.5, 0, 1)
    if lesion.follows_bone:
        cover *= np.minimum(1.5 * blur((scene.labels[box] == Organ.BONE).astype(np.float32), 0.5), 1)
    elif lesion.radius_mm > LARGE_RADIUS_MM and rng.random() < 0.6:  # it grows around bone
        cover *= scene.labels[box] != Organ.BONE
    uptake = _uptake(rng, depth, lesion, scene.spacing_mm)
    implant(rng, scene, box, cover, uptake, scanner)


def _lobed_depth(rng: Generator, offsets_mm: list[Floats], radius_mm: float) -> Floats:
    """Depth in one ellipsoid, or in a few that have grown together to about the same volume."""
    count = rng.choice([1, 1, 2, 3, 4]) if radius_mm > _SMALLEST_LOBED_MM else 1
    depths = []
    for lobe in range(count):
        stretch = np.sort(np.exp(rng.normal(0, 0.3 if radius_mm > LARGE_RADIUS_MM else 0.22, 3)))[::-1]
        radii = radius_mm * count**-0.25 * stretch / stretch.prod() ** (1 / 3)
        centre = rng.uniform(-0.85, 0.85, 3) * radius_mm * (lobe > 0)
        offsets = [along - at for along, at in zip(offsets_mm, centre, strict=True)]
        depths.append(ellipsoid_depth(offsets, radii, axes_along(rng.normal(0, (2, 1, 1)))))
    depth: Floats = np.max(depths, axis=0)
    return depth


def _uptake(rng: Generator, depth_mm: Floats, lesion: Lesion, spacing_mm: Floats) -> Floats:
    grain = log_uniform(rng, 8, 12 + lesion.radius_mm / 2) / spacing_mm
    unevenness = smooth_noise(rng, depth_mm.shape, grain)
    uptake = lesion.suv * np.exp(unevenness * rng.uniform(0.08, 0.45))
    if rng.random() < 0.45:  # fades towards the edge
        uptake *= np.exp(rng.uniform(0.5, 2) * (np.clip(depth_mm / lesion.radius_mm, 0, 0.6) - 0.25))
    if lesion.radius_mm > 13 and lesion.suv > 2.5 and rng.random() < min(0.55, lesion.radius_mm / 70):
        rim_mm = log_uniform(rng, 4, 6 + lesion.radius_mm / 3) * (1 + 0.5 * unevenness)
        uptake *= 1 - (1 - log_uniform(rng, 0.03, 0.4)) * np.clip((depth_mm - rim_mm) / 6, 0, 1)
    result: Floats = uptake
    return result


def implant(rng: Generator, scene: Scene, box: Box, cover: Floats, uptake: Floats, scanner: Scanner) -> None:
    """Replace a share `cover` of the tissue in `box` by tumour, made just visible if too faint."""
    cover = cover * _YIELDS[scene.labels[box]]
    volume_mm3 = float(cover.sum() * scene.spacing_mm.prod())
    if volume_mm3 < 100:
        return
    seen = blur(cover, scanner.fwhm_mm / FWHM_PER_SIGMA / scene.spacing_mm)
    recovery = float(seen.max())
    healthy = scene.labels[box] != Organ.LESION
    background = float((scene.suv[box] * seen * healthy).sum() / seen.sum())
    in_lung = bool((seen * (scene.labels[box] == Organ.LUNG)).sum() > 0.15 * seen.sum())
    mean_suv = float((uptake * cover).sum() / cover.sum())
    faintest = _faintest_suv(background, _normal_suv_near(scene, box, cover), volume_mm3 / 1000, scanner)
    suv = max(mean_suv, background + (faintest * rng.uniform(1, 1.3) - background) / recovery)
    scene.suv[box] += cover * (uptake * (suv / mean_suv) - scene.suv[box])
    level = _outline_level(suv * recovery, background, volume_mm3 / 1000, in_lung=in_lung)
    outline = np.clip(0.5 + (seen / recovery - level) / (1.1 * level), 0, 1)
    scene.lesion[box] = np.maximum(scene.lesion[box], outline)
    _show_on_ct(rng, scene, box, cover)
    scene.labels[box][outline > 0.5] = Organ.LESION


def _normal_suv_near(scene: Scene, box: Box, cover: Floats) -> float:
    """How warm the healthy structures around a lesion are, hot organs apart."""
    voxels = np.argwhere(cover > 0.5 * cover.max()) + [side.start for side in box]
    margin = _NEIGHBOURHOOD_MM / scene.spacing_mm
    near = box_around(voxels.min(0) - margin, voxels.max(0) + margin, scene.suv.shape)
    healthy_suv = scene.suv[near] * (scene.labels[near] != Organ.LESION)
    return min(float(np.quantile(healthy_suv, 0.92)), _WARMEST_PLAIN_SUV)


def _faintest_suv(background_suv: float, normal_suv: float, volume_ml: float, scanner: Scanner) -> float:
    """What a reader would still mark. It takes less in a large lesion, a quiet scan and a cold region."""
    noise_suv = scanner.noise_suv * background_suv**0.65
    small = max(2.4, 1.9 * max(background_suv, normal_suv), background_suv + max(1.6, 6 * noise_suv))
    large = max(1.0, 1.6 * background_suv, 2 * background_suv - 0.4, 1.7 * normal_suv - 0.5)
    return float(np.interp(np.log(volume_ml), np.log([5, 50]), [small, large]))


def _outline_level(peak_suv: float, background_suv: float, volume_ml: float, *, in_lung: bool) -> float:
    """Readers cut at 40 to 50 % of the peak or at SUV 4, and in the lung at SUV 2.5."""
    if in_lung:
        return float(np.clip((max(2.5, 1.6 * background_suv) - background_suv) / peak_suv, 0.15, 0.4))
    if volume_ml > _BULKY_ML:  # outlined at its own edge
        return 0.48
    return float(np.clip(np.sqrt(0.43 * max(4, 2 * background_suv) / peak_suv), 0.28, 0.43))


def _show_on_ct(rng: Generator, scene: Scene, box: Box, cover: Floats) -> None:
    """Soft tissue, at times hardly changed; bone may look normal, dense or eaten away."""
    change = rng.uniform(10, 75) - AIR_HU - scene.density[box]
    in_bone = scene.labels[box] == Organ.BONE
    change[in_bone] = rng.choice([0, 0, 250, -150])
    scene.density[box] += cover * change * (1 if rng.random() < 0.7 else rng.random())
