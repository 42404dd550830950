"""What a user may choose about inference. None leaves the choice to the model's card."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    exact: bool = False
    """Run every window with every fold and mirror, as nnU-Net does."""
    step: float | None = None
    window: tuple[int, int, int] | None = None
    """(z, y, x) in the model's voxels."""
    mirror: bool | None = None
    folds: tuple[str, ...] | None = None
    device: str = "auto"
    """`auto`, `cpu` (OpenVINO), `torch-cpu`, `cuda` or `cuda:N`."""
    time_budget_s: float | None = None
