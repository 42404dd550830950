import json

import numpy as np

from petseg.io.images import write_image
from petseg.volume import Volume

SPACING_MM = (5.0, 10.0, 20.0)  # one voxel is 1 ml

LESION = np.s_[1:3, 1:3, 1:3]
HALF_OF_LESION = np.s_[1:2, 1:3, 1:3]
ELSEWHERE = np.s_[5:6, 6:7, 5:8]


def mask(*boxes, value=1, dtype=np.uint8):
    array = np.zeros((8, 9, 10), dtype)
    for box in boxes:
        array[box] = value
    return Volume.from_array(array, SPACING_MM)


def save(volume, path):
    write_image(volume, path)
    return path


def table(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def printed_json(outcome):
    assert (outcome.code, outcome.err) == (0, "")
    return strict_json(outcome.out)


def refusal(outcome):
    assert (outcome.code, outcome.out) == (2, "")
    return outcome.err
