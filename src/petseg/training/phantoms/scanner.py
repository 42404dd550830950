"""What a scanner makes of a scene: blur, noise and artefacts."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from petseg.training.phantoms.fields import FWHM_PER_SIGMA, Floats, blur, log_uniform, smooth_noise
from petseg.training.phantoms.scene import Scene
from petseg.training.phantoms.tissues import AIR_HU


@dataclass(frozen=True)
class Scanner:
    """Resolution, and the noise's standard deviation at SUV 1."""

    fwhm_mm: float = 6.5
    noise_suv: float = 0.12

    @classmethod
    def draw(cls, rng: Generator) -> "Scanner":
        """Anything from a sharp digital scanner to an old one with a wide filter."""
        fwhm_mm = log_uniform(rng, 3.5, 11.5)
        return cls(fwhm_mm, log_uniform(rng, 0.05, 0.36) * (6 / fwhm_mm) ** 0.5)

    def pet(self, rng: Generator, scene: Scene) -> Floats:
        """Blurred SUV with a haze of scatter, and correlated noise that grows with the counts."""
        sigma = self.fwhm_mm / FWHM_PER_SIGMA / scene.spacing_mm * (rng.uniform(0.75, 1.1), 1, 1)
        suv = blur(scene.suv, sigma)
        suv += rng.uniform(0, 0.12) * (blur(suv, rng.uniform(12, 30) / scene.spacing_mm) - suv)
        grain = np.maximum(self.fwhm_mm * rng.uniform(0.6, 1.1, 3) / scene.spacing_mm, 0.9)
        relative = self.noise_suv / (suv + 0.15) ** rng.uniform(0.25, 0.5)
        # Log-normal, since iterative reconstruction gives positive values with a long upper tail.
        noisy: Floats = suv * np.exp(relative * smooth_noise(rng, suv.shape, grain) - relative**2 / 2)
        return noisy

    def ct(self, rng: Generator, scene: Scene) -> Floats:
        """Hounsfield units with noise."""
        noise = smooth_noise(rng, scene.density.shape, 1) * rng.uniform(2, 14)
        return scene.density + AIR_HU + noise
