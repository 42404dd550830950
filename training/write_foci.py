"""Write the generated cases that the recipe small-lesions learns from: `python write_foci.py FOLDER`."""

import sys
from itertools import islice, repeat
from pathlib import Path

import numpy as np

from petseg.delineation.lesion_unets import SMALL_ML
from petseg.delineation.site import volume_ml
from petseg.io.images import write_image
from petseg.training.click.scenes import focus

CASES = 120

if __name__ == "__main__":
    foci = map(focus, repeat(np.random.default_rng(0)))
    small = (scene for scene in foci if volume_ml(scene.truth) <= SMALL_ML)
    for number, scene in enumerate(islice(small, CASES)):
        folder = Path(sys.argv[1]) / f"focus-{number:03}"
        write_image(scene.study.pet, folder / "pet.nii.gz")
        write_image(scene.truth, folder / "truth.nii.gz")
