"""A small network's step is a thousand short kernels, and Python launches them more slowly than they run."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP_CALLS = 3


class Replay:
    """Records one function of tensors of fixed shapes as a CUDA graph, and replays it from then on."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream, self._graph, self._calls = torch.cuda.Stream(device), torch.cuda.CUDAGraph(), 0

    def __call__(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Tensor:
        self._calls += 1
        with torch.cuda.device(self._device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            if self._calls <= _WARM_UP_CALLS:
                return self._warm_up(function, inputs)
            if self._calls == _WARM_UP_CALLS + 1:
                self._record(function, inputs)
            for recorded, given in zip(self._inputs, inputs, strict=True):
                recorded.copy_(given)
            self._graph.replay()
        return self._output

    def _warm_up(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Tensor:
        """cuDNN chooses its kernels and the optimiser makes its state, neither of which can be recorded."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = function(*inputs)
        self._stream.synchronize()
        return output

    def _record(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> None:
        self._inputs = [given.clone() for given in inputs]
        # Other threads go on making batches meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._output = function(*self._inputs)
