"""Points and sizes as people type them."""

import re

from petseg.errors import InputError


def point_from(text: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.strip("()[] ").replace(",", " ").split())
    except ValueError:
        raise InputError(
            f"{text!r} is not a point. Give three numbers as X,Y,Z, such as 104,87,212."
        ) from None
    return x, y, z


def voxel_from(text: str) -> tuple[int, int, int]:
    x, y, z = point = point_from(text)
    if not all(index.is_integer() for index in point):
        raise InputError(f"{text!r} is not a voxel. Give three whole numbers as X,Y,Z.")
    return int(x), int(y), int(z)


def window_from(text: str) -> tuple[int, int, int]:
    """(z, y, x), as cards and nnU-Net's plans give it."""
    sides = re.split(r"\s*[x,]\s*", text.strip().lower())
    if len(sides) not in (1, 3) or not all(side.isdecimal() for side in sides):
        raise InputError(f"{text!r} is not a window. Give one side, such as 192, or ZxYxX, as in 96x128x128.")
    z, y, x = map(int, sides * (3 // len(sides)))
    return z, y, x
