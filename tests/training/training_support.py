import csv
import json

import numpy as np
import torch
from torch import nn

from petseg.io.images import write_image
from petseg.volume import Volume

_COARSE = "folds = 2\nspacing_mm = [8, 8, 8]\nwindow = [16, 16, 16]\nbatch_size = 2\n"
_SCHEDULE = '[schedule]\nsteps = 40\nlearning_rate = 0.02\ndecay = "cosine"\nvalidations = 2\n'
_EPOCHS = "epochs = 4\nsteps_per_epoch = 10\nlearning_rate = 0.1\nmomentum = 0.8\n"
SHRUNK = {
    "coseg": f"{_COARSE}{_SCHEDULE}[network]\nfeatures = [4, 4]\n[augmentation]\nshift = [0.2, 0.2, 0.2]\n",
    "lesion-unet-large": f"{_COARSE}{_SCHEDULE}[network]\nfeatures = [4, 8]\nkernel = 3\n",
    "vanilla": f"{_COARSE}{_EPOCHS}features = [4, 8, 8]\n",
    "unetr": f"{_COARSE}{_EPOCHS}[unetr]\nfeatures = 4\nhidden = 8\nmlp = 8\nheads = 1\n",
    "adapt": "folds = 2\n[schedule]\nsteps = 4\nwarmup_steps = 0\nvalidations = 1\n",
}


def shrunk(folder, recipe, keys="", **replacements):
    """The file of a bundled recipe that trains in seconds."""
    text = f'extends = "{recipe}"\n{keys}\n{SHRUNK[recipe]}'
    for key, value in replacements.items():
        text = "\n".join(
            f"{key} = {value}" if line.startswith(f"{key} =") else line for line in text.split("\n")
        )
    path = folder / f"shrunk-{recipe}.toml"
    path.write_text(text)
    return path


def write_case(folder, pet, ct, truth, spacing_mm):
    for name, array in {"pet": pet, "ct": ct, "truth": truth}.items():
        if array is not None:
            write_image(Volume.from_array(array, spacing_mm), folder / f"{name}.nii.gz")


def write_block_case(folder, seed, **changes):
    """A hot block in a body, for tests of what needs no learning."""
    truth = np.zeros((16, 16, 16), np.uint8)
    truth[4:9, 5:11, 6:12] = 1
    pet = np.random.default_rng(seed).uniform(0.5, 1.5, truth.shape).astype(np.float32) + 9 * truth
    ct = np.pad(np.full((16, 14, 14), 40, np.float32), ((0, 0), (1, 1), (1, 1)), constant_values=-1000)
    write_case(folder, **{"pet": pet, "ct": ct, "truth": truth, "spacing_mm": (8, 8, 8)} | changes)


def curves_of(run, fold=0):
    return json.loads((run / f"fold_{fold}" / "curves.json").read_text())


def rows_of(table):
    return list(csv.DictReader(table.read_text().splitlines()))


def killing_at(step):
    def progress(done, total):
        if done == step:
            raise KeyboardInterrupt

    return progress


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv3d(2, 4, 3, padding=1), nn.BatchNorm3d(4), nn.ReLU(), nn.Conv3d(4, 1, 1))


def noise_batch(step):
    images = np.random.default_rng(step).normal(size=(2, 2, 6, 6, 6)).astype(np.float32)
    return images, (images[:, :1] > 0).astype(np.float32)
