"""Muon (Jordan et al. 2024): momentum, made orthogonal for each layer. It needs fewer steps than Adam."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_LIKE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """torch's own takes only matrices, and works in bfloat16, which most CPUs emulate slowly."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, momentum: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            rate = torch.as_tensor(group["lr"])
            kept = 1 - rate * group["weight_decay"]
            for parameter in (each for each in group["params"] if each.grad is not None):
                state = self.state[parameter]
                if not state:
                    state["velocity"] = torch.zeros_like(parameter)
                velocity = state["velocity"].lerp_(parameter.grad, 1 - group["momentum"])
                ahead = parameter.grad.lerp(velocity, group["momentum"])
                update = _orthogonal(ahead.reshape(len(parameter), -1))
                size = _ADAM_LIKE_RMS * max(update.shape) ** 0.5
                parameter.mul_(kept).addcmul_(update.reshape(parameter.shape), rate, value=-size)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if len(matrix) == 1:
        return matrix
    a, b, c = _NEWTON_SCHULZ
    with torch.autocast("cuda", enabled=matrix.is_cuda, cache_enabled=False):
        for _ in range(5):
            gram = matrix @ matrix.T
            matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix.float()
