"""Arrays as things that a page can show."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from PIL import Image

from petseg.grid import Array


def jpeg(image: Image.Image) -> bytes:
    stream = BytesIO()
    image.save(stream, "JPEG", quality=90, subsampling=0)
    return stream.getvalue()


def data_uri(image: Image.Image) -> str:
    return "data:image/jpeg;base64," + b64encode(jpeg(image)).decode()


def as_image(brightness: Array) -> Image.Image:
    """Grey or RGB values from 0 to 1."""
    return Image.fromarray(np.rint(255 * brightness.clip(0, 1)).astype(np.uint8))


def outline_path(inside: Array) -> str:
    """An SVG path along the very edges of the marked pixels, holes included."""
    padded = np.pad(inside, 1)
    across = _runs(padded[1:, 1:-1] != padded[:-1, 1:-1])
    down = _runs((padded[1:-1, 1:] != padded[1:-1, :-1]).T)
    return "".join(
        [f"M{start} {row}H{stop}" for row, start, stop in across]
        + [f"M{column} {start}V{stop}" for column, start, stop in down]
    )


def area_path(inside: Array) -> str:
    """An SVG path that covers the marked pixels."""
    return "".join(f"M{start} {row}H{stop}v1H{start}z" for row, start, stop in _runs(inside))


def _runs(flags: Array) -> list[list[int]]:
    """The row, start and stop of each unbroken stretch."""
    rows, changes = np.nonzero(np.diff(flags, axis=1, prepend=False, append=False))
    return np.column_stack([rows[::2], changes[::2], changes[1::2]]).tolist()
