"""What runs a network, and the choice of the best one present."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from ctypes import CDLL
from sys import platform

import numpy as np

from petseg.errors import InputError
from petseg.grid import Box, Shape
from petseg.inference.device import HOST, Device, DeviceArray, fetch
from petseg.models.card import Card
from petseg.models.model import Model
from petseg.networks.specs import UNetSpec


class Backend(ABC):
    card: Card
    name: str
    device: Device = HOST
    batch_size = 1
    can_focus = False
    """Whether `logits_in` saves work. Such a back end takes one window at a time."""

    @abstractmethod
    def logits(self, windows: DeviceArray, fold: str) -> DeviceArray:
        """From (window, channel, z, y, x) to (window, logit, z, y, x), valid until the next call."""

    def logits_in(self, box: Box, windows: DeviceArray, fold: str) -> DeviceArray:
        return self.logits(windows, fold)[:, :, *box]

    def margins(self, windows: DeviceArray, fold: str) -> DeviceArray:
        """By how much the lesion beats each rival, head after head. NumPy in gives NumPy out.

        Averaging and interpolation are linear, so margins can stand in for the logits from here on:
        a two-class model needs one volume in place of two.
        """
        on_host = isinstance(windows, np.ndarray)
        margins = self.margins_of(self.logits(self.device.put(windows) if on_host else windows, fold))
        return fetch(margins) if on_host else margins

    def margins_of(self, scores: DeviceArray) -> DeviceArray:
        if self.card.averaging == "probabilities":
            scores = self.device.library.exp(scores - self.device.library.amax(scores, 1)[:, None])
            scores /= scores.sum(1)[:, None]
        return self.device.library.concatenate(
            [
                scores[:, head.lesion, None] - (0 if rival is None else scores[:, rival, None])
                for head in self.card.heads
                for rival in head.rivals or (None,)
            ],
            1,
        )


def open_backend(model: Model, folds: Sequence[str], window: Shape, device: str = "auto") -> Backend:
    if not re.fullmatch(r"auto|cpu|torch-cpu|cuda(:\d+)?", device):
        raise InputError(f"There is no device {device!r}. Choose auto, cpu, torch-cpu, cuda or cuda:N.")
    if device == "auto":
        device = "cuda" if has_gpu() else "cpu"
    if device == "cpu" and isinstance(model.card.network, UNetSpec):
        from petseg.inference.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(model, model.card.network, folds, window)
    from petseg.inference.torch_backend import TorchBackend

    return TorchBackend(model, folds, window, device.removeprefix("torch-"))


def has_gpu() -> bool:
    # Importing torch takes seconds, so it is asked only where there is a driver.
    try:
        CDLL("nvcuda.dll" if platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
