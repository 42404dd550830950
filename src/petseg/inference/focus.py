"""Which part of each decoder stage bears on a box of a U-Net's output.

With batch norm, a voxel's features depend on their neighbours alone, so the rest need not be decoded.
"""

from collections.abc import Iterator

import numpy as np

from petseg.grid import Box, Shape, grown
from petseg.networks.specs import UNetSpec


def decoded_boxes(spec: UNetSpec, window: Shape, box: Box) -> Iterator[tuple[Box, Box]]:
    """Finest stage first: the box in its own voxels, and the same box in those of the next coarser stage."""
    shape = tuple(np.floor_divide(window, spec.strides[0]))
    for kernel, blocks, stride in zip(
        spec.kernels, spec.decoder_blocks[::-1], spec.strides[1:], strict=False
    ):
        read = grown(box, tuple(blocks * (side // 2) for side in kernel), shape)
        box = tuple(slice(side.start // n, -(-side.stop // n)) for side, n in zip(read, stride, strict=True))
        yield tuple(slice(side.start * n, side.stop * n) for side, n in zip(box, stride, strict=True)), box
        shape = tuple(np.floor_divide(shape, stride))
