"""From a checkpoint's tensors to exactly those that the card's network needs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any
from zipfile import ZipFile

import numpy as np
from pydantic import AfterValidator, Field

from petseg.errors import InputError
from petseg.grid import Array, Shape
from petseg.models.nnunet.files import reading
from petseg.models.nnunet.pickles import StoredTensor
from petseg.networks.specs import unfit_weights

_ALIASES = {
    r"^(module\.|_orig_mod\.)+": "",  # DistributedDataParallel and torch.compile
    r"^decoder\.encoder\.": "encoder.",
    r"\.all_modules\.0\.": ".conv.",
    r"\.all_modules\.[12]\.": ".norm.",
}
_ON_THE_PATH = re.compile(r"encoder\.|decoder\.(stages|transpconvs)\.")
_SIDE_OUTPUT = re.compile(r"head|seg_|organ|aux|extra|cls|classif|decoder\w|\wdecoder", re.IGNORECASE)


def renamed(name: str, replacements: Mapping[str, str]) -> str:
    for pattern, replacement in replacements.items():
        name = re.sub(pattern, replacement, name)
    return name


def _each_once(entries: dict[str, Any]) -> dict[str, StoredTensor]:
    """nnU-Net saves a weight under up to four names. As in `load_state_dict`, the last one counts."""
    return {
        renamed(name, _ALIASES): value for name, value in entries.items() if isinstance(value, StoredTensor)
    }


StateDict = Annotated[dict[str, Any], AfterValidator(_each_once), Field(min_length=1)]


def has_batch_norm(tensors: StateDict) -> bool:
    """A trainer can swap the norm without telling the plans."""
    return any(name.endswith("running_mean") and _ON_THE_PATH.match(name) for name in tensors)


def read_weights(path: Path, tensors: StateDict) -> dict[str, Array]:
    with reading(path), ZipFile(path) as checkpoint:
        return {name: tensor.read(checkpoint) for name, tensor in tensors.items()}


def fitted(
    weights: Mapping[str, Array], shapes: Mapping[str, Shape], never_had: str | None = None
) -> dict[str, Array]:
    """Drops side outputs. `never_had` is the pattern of those biases that the trained network did without."""
    zeros = {
        name: np.zeros(shape, np.float32)
        for name, shape in shapes.items()
        if never_had and re.search(never_had, name)
    }
    weights = zeros | dict(weights)
    if fault := unfit_weights(weights, shapes):
        raise InputError(
            f"{fault}. Use the checkpoint, the plans and the labels of one and the same training."
        )
    for name in sorted(weights.keys() - shapes.keys()):
        if _ON_THE_PATH.match(name) or not _SIDE_OUTPUT.search(name):
            raise InputError(
                f"It holds {name}, which nnU-Net's U-Net of these plans lacks and which may change the mask. "
                "Run this model with the code that trained it."
            )
    if not all(np.isfinite(weights[name]).all() for name in shapes):
        raise InputError("Its weights hold NaN or infinity: training diverged. Use an earlier checkpoint.")
    return {name: weights[name] for name in shapes}
