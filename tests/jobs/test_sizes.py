"""The smallest and the most crowded inputs, from command to command."""

import json
from pathlib import Path

import numpy as np
import pytest
from cohort.cohort_support import cohort_rows, table
from jobs.jobs_support import LARGE, SPACING_MM, chest

import petseg


@pytest.mark.parametrize("slices", [1, 3])
def test_a_thin_slab_is_segmented_corrected_and_scored(slices, typed, threshold):
    x, y, z = LARGE
    box = (slice(z, z + slices), slice(None), slice(None))
    for name, image in zip(("pet", "ct", "truth"), chest(), strict=True):
        petseg.save(image.cropped(box), f"slab/{name}.mha")
    typed(f"petseg segment slab -o results --model {threshold}")
    assert json.loads(typed("petseg evaluate results slab --json").out)["dsc"] > 0.8
    typed(f"petseg segment slab -o results --model {threshold} --remove {x},{y},0")
    assert cohort_rows(Path("results"))["slab"]["lesion_count"] == "0"


def test_five_thousand_lesions_reach_every_table(typed, threshold):
    suv = np.ones((40, 50, 20), np.float32)
    suv[::2, ::2, ::2] = 9
    petseg.save(petseg.Volume.from_array(suv, SPACING_MM), "crowded/pet.nii")
    petseg.save(petseg.Volume.from_array(suv > 1, SPACING_MM), "crowded/truth.nii")
    typed(f"petseg segment crowded -o results --model {threshold} --remove 0,0,0")
    assert len(table(Path("results/lesions.csv"))) == 4999
    scores = json.loads(typed("petseg evaluate results crowded --lesions lesions.csv --json").out)
    assert (scores["fpv_ml"], scores["fnv_ml"]) == (0, 0.125)
    assert len(table(Path("lesions.csv"))) == 9999
